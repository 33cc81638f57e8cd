"""Workers and hosts that share their state through a real Redis, which sometimes fails."""

import asyncio
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, date, datetime

import httpx
import pytest
from redis import Redis

from benchmarks.servers import HOST, accepts, free_port, tripfit_server
from tests.service.helpers import at, event, eventually, metric, post, rank, scores, send
from tripfit.data.log_reader import read_service_log
from tripfit.data.messages import Offer
from tripfit.errors import SettingsError
from tripfit.service import shared


@pytest.fixture
def host(redis, serve, tmp_path):
    """Start a service that has a log of its own, as one on another machine would."""
    return lambda name, **settings: serve(
        log=tmp_path / name, redis=redis.url, **{"redis_timeout": 20.0} | settings
    )


def healthy(*clients):
    eventually(lambda: all(client.get("/healthz").json()["status"] == "ok" for client in clients))


def sell_out(client, item):
    post(client, "offers", offers=[Offer(item_id=item.item_id, available=False)])


def test_two_hosts_answer_as_one_would(host, serve, items):
    def visit(*hosts):
        a, b = hosts[0], hosts[-1]
        click = event("click", items[3], session_id="phone", event_id="e", timestamp=at(1))
        answers = [post(a, "events", events=[click]), post(b, "events", events=[click])]
        sell_out(a, items[0])
        post(b, "offers", offers=[Offer(item_id=items[1].item_id, price=77.0)])
        post(a, "events", events=[event("cancel", booking_id="undone", timestamp=at(5))])
        answers.append(
            scores(post(b, "rank", session_id="phone", user_id="u", items=items, timestamp=at(2)))
        )
        booked = [
            event("book", items[9], session_id="phone", booking_id=name, timestamp=at(3))
            for name in ("kept", "undone")
        ]
        post(b, "events", events=booked)
        answers.append(
            scores(post(a, "rank", session_id="laptop", user_id="u", items=items, timestamp=at(9)))
        )
        answers.append(a.get("/v1/users/u/budget").json())
        return [*answers, post(a, "recommend", session_id="phone", k=200)["items"]]

    shared = visit(host("a"), host("b"))
    assert shared == visit(serve())
    assert shared[1]["duplicates"] == shared[4]["n_bookings"] == 1


def test_a_booking_and_its_cancellation_may_reach_two_hosts_at_once(host, items):
    a, b = host("a"), host("b")
    with ThreadPoolExecutor(2) as pool:
        for name in map(str, range(30)):
            halves = (
                event("book", items[0], user_id="u", booking_id=name),
                event("cancel", booking_id=name),
            )
            list(pool.map(lambda at, half: post(at, "events", events=[half]), (a, b), halves))
    assert [it.get("/v1/users/u/budget").json()["n_bookings"] for it in (a, b)] == [0, 0]


def test_requests_that_arrive_together_fail_alone_and_reach_the_other_host(host, items):
    a, b = host("a", max_offers=len(items)), host("b")
    gone = [[Offer(item_id=item.item_id, available=False)] for item in items[2:]]
    too_many = [Offer(item_id=f"new {number}", price=1.0) for number in range(len(items) + 1)]
    with ThreadPoolExecutor(len(items)) as pool:
        replies = pool.map(lambda offers: send(a, "offers", offers=offers), [too_many, *gone])
        assert [reply.status_code for reply in replies] == [400] + [200] * len(gone)
    left = scores(post(b, "rank", session_id="s", items=items))
    assert set(left) == {item.item_id for item in items[:2]}


def test_a_full_redis_counts_as_down(host, redis, items):
    client = host("a")
    with Redis.from_url(redis.url) as direct:
        direct.config_set("maxmemory", 1)
        eventually(lambda: post(client, "rank", session_id="s", items=items)["degraded"])
        assert send(client, "events", events=[event("view", session_id="s")]).status_code == 503
        direct.config_set("maxmemory", 0)
    healthy(client)


def test_a_new_host_learns_every_offer(host, items):
    filler = [Offer(item_id=str(number), price=1.0) for number in range(2500)]
    post(first := host("a"), "offers", offers=filler)
    sell_out(first, items[0])
    assert metric(host("b"), "offers") == 2501


def test_offers_for_past_days_leave_redis(host, redis):
    days = date(2020, 1, 1), date(2199, 1, 1)
    post(host("a"), "offers", offers=[Offer(item_id="a", check_in=day, price=1.0) for day in days])
    with Redis.from_url(redis.url) as direct:
        eventually(lambda: direct.hlen("tripfit:offers") == 1)


def test_without_redis_lists_go_on_and_writes_are_refused(host, redis, items, tmp_path):
    a, b = host("a"), host("b")
    sell_out(a, items[0])
    eventually(lambda: metric(b, "offers") == 1)
    redis.stop()
    assert send(b, "events", events=[event("view", session_id="s")]).status_code == 503
    assert send(b, "offers", offers=[Offer(item_id="a", price=1.0)]).status_code == 503
    for answer in (post(b, "rank", session_id="s", items=items), post(b, "recommend", k=500)):
        assert answer["degraded"]
        assert len(answer["items"]) >= 11
        assert items[0].item_id not in scores(answer)
    assert b.get("/healthz").json()["status"] == "degraded"
    assert metric(b, "fallbacks_total", cause="degraded") == 2
    assert read_service_log(tmp_path / "b").searches.actions.is_empty()
    redis.start()
    healthy(b)
    assert not post(b, "rank", session_id="s", items=items)["degraded"]


def test_an_offer_with_no_terms_survives_a_refill(host, redis, items):
    client = host("a")
    # An offer for an item of the catalogue is kept with a mark, and so is never quite empty.
    post(client, "offers", offers=[Offer(item_id=items[0].item_id), Offer(item_id="unlisted")])
    healthy(client)
    with Redis.from_url(redis.url) as direct:
        direct.flushall()
        eventually(lambda: direct.hlen("tripfit:offers"))
    assert len(post(host("b"), "rank", session_id="s", items=items)["items"]) == len(items)


def test_an_event_that_names_only_its_list_meets_its_session_on_any_worker(serve, redis, items):
    a, b = (serve(redis=redis.url, redis_timeout=20.0) for _ in range(2))
    shown = post(a, "rank", session_id="s", items=items)
    click = event("click", items[0], list_id=shown["list_id"], event_id="e")
    assert [post(it, "events", events=[click])["accepted"] for it in (a, b)] == [1, 0]


def test_time_spent_on_other_requests_is_not_held_against_redis():
    async def wait_through_heavy_work():
        for _ in range(3):
            time.sleep(0.1)
            await asyncio.sleep(0.001)
        return "answered"

    assert asyncio.run(shared._patiently(wait_through_heavy_work(), 0.1)) == "answered"


def test_workers_end_with_their_killed_supervisor(redis, model_file, log):
    port = free_port()
    with (
        tripfit_server(model_file, log, port, "--workers", 2, "--redis", redis.url) as process,
        httpx.Client(base_url=f"http://{HOST}:{port}", timeout=200, trust_env=False) as client,
    ):
        eventually(lambda: metric(client, "redis_up") == 2, 200)
        process.kill()
        eventually(lambda: not accepts(port))


def test_a_hung_redis_is_waited_for_once(host, redis, items):
    client = host("a", redis_timeout=1.0)
    healthy(client)
    redis.process.send_signal(signal.SIGSTOP)
    try:
        assert all(post(client, "rank", session_id="s", items=items)["degraded"] for _ in range(20))
        assert metric(client, "request_duration_seconds_bucket", route="/v1/rank", le="0.5") >= 15
    finally:
        redis.process.send_signal(signal.SIGCONT)
    healthy(client)


@pytest.mark.parametrize("loss", ["restart", "old dump", "flush", "while the service was down"])
def test_what_redis_lost_comes_back_from_the_log(host, redis, start, items, tmp_path, loss, clock):
    events = [event("click", items[3], session_id="s"), event("book", items[9], user_id="u")]
    with Redis.from_url(redis.url) as direct:
        if loss == "while the service was down":
            clock.now = datetime.now(UTC)
            earlier = start(log=tmp_path / "a", redis=redis.url)
            earlier.record(events)
            earlier.offer([Offer(item_id=items[0].item_id, available=False)])
            a = host("a")
        else:
            a = host("a")
            if loss == "old dump":
                direct.save()
            post(a, "events", events=events)
            sell_out(a, items[0])
            if loss == "flush":
                direct.flushall()
            else:
                redis.stop()
                redis.start()
        eventually(lambda: direct.exists("tripfit:1ss", "tripfit:offers") == 2)
    healthy(a)
    b = host("b")
    assert b.get("/v1/users/u/budget").json()["n_bookings"] == 1
    clicked, idle = (scores(post(b, "rank", session_id=name, items=items)) for name in "st")
    assert clicked != pytest.approx(idle)
    assert items[0].item_id not in clicked


def test_a_malformed_url_is_refused(serve):
    with pytest.raises(SettingsError, match="redis://"):
        serve(redis="not a url")


def test_two_workers_equal_the_serial_answers(redis, model_file, engine, items, tmp_path):
    """The model was trained in this process, whose thread pools a forked worker would inherit."""
    port, log = free_port(), tmp_path / "shared log"
    clicks = [event("click", items[n % 12], session_id=str(n), timestamp=at(0)) for n in range(200)]
    engine.record(clicks)
    serial = [scores(rank(engine, items, str(n), timestamp=at(9))) for n in range(200)]
    flags = ["--workers", 2, "--redis", redis.url, "--redis-timeout", 60]
    with (
        tripfit_server(model_file, log, port, *flags) as process,
        httpx.Client(base_url=f"http://{HOST}:{port}", timeout=200, trust_env=False) as client,
        ThreadPoolExecutor(20) as pool,
    ):
        client.headers["connection"] = "close"  # so that each request may reach either worker

        def visit(click):
            post(client, "events", events=[click])
            return scores(
                post(client, "rank", session_id=click.session_id, items=items, timestamp=at(9))
            )

        eventually(lambda: metric(client, "redis_up") == 2, 200)
        assert list(pool.map(visit, clicks)) == serial
        eventually(lambda: metric(client, "lists_total") == 200)
    assert process.returncode == 0
    assert len(list(log.glob("*.jsonl"))) == 2
    assert read_service_log(log).searches.lists.height == 200
