"""Serve, log, retrain, reload; and the service's scores against ``tripfit rank``'s."""

import random
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import date
from pathlib import Path

import msgspec
import polars as pl
import pytest

import tripfit
from tests.service.helpers import (
    START,
    event,
    eventually,
    metric,
    post,
    rank,
    recommend,
    scores,
    send,
)
from tripfit.cli.app import main
from tripfit.data.log_reader import read_service_log
from tripfit.data.messages import Offer
from tripfit.data.searches import read_searches
from tripfit.data.tables import IMPRESSIONS, LISTS, attributes
from tripfit.settings import ReadSettings
from tripfit.simulation import Market

JUNE = date(2026, 6, 1)


def run(*arguments):
    with pytest.raises(SystemExit) as stopped:
        main(list(map(str, arguments)))
    assert stopped.value.code == 0


def offline_scores(model_file, searches, tmp_path):
    run("rank", model_file, searches, "--out", tmp_path / "ranked.parquet")
    ranked = pl.read_parquet(tmp_path / "ranked.parquet")
    return {
        (list_id, item): score
        for list_id, item, score in ranked["list_id", "item_id", "score"].rows()
    }


def by_list(list_id, answer):
    return {(list_id, item_id): score for item_id, score in scores(answer).items()}


def shop(client, sessions):
    """Let simulated visitors use the service. Returns every score that it gave."""
    served = {}
    for visit in Market(travellers=500, items=120, seed=1).visits(sessions):
        answer = post(client, "rank", **msgspec.structs.asdict(visit.request))
        served |= by_list(answer["list_id"], answer)
        post(client, "events", events=visit.respond(list(scores(answer)), answer["list_id"]))
    return served


def test_serve_log_retrain_reload(serve, model_file, dataset, items, log, tmp_path):
    live = Path(shutil.copy(model_file, tmp_path / "live.tripfit"))
    client = serve(live)
    served = shop(client, 120)
    assert offline_scores(live, log, tmp_path) == pytest.approx(served, abs=1e-6)

    booked = [
        event("book", items[-1], user_id="new", booking_id="b"),
        event("book", items[0], user_id="new"),
    ]
    post(client, "events", events=booked)
    gone = items[5].item_id
    post(client, "offers", offers=[Offer(item_id=gone, available=False), Offer(item_id="novel")])
    old = client.get("/healthz").json()["model_trained_at"]
    dataset.bookings.write_parquet(bookings := tmp_path / "bookings.parquet")
    dataset.catalog.write_parquet(catalog := tmp_path / "catalog.parquet")
    done = threading.Event()

    def keep_asking():
        while not done.wait(0.01):
            post(client, "rank", session_id="busy", items=items)
            post(client, "recommend", user_id="new")

    with ThreadPoolExecutor(1) as pool:
        asking = pool.submit(keep_asking)
        try:
            run(
                "train",
                "--bookings",
                bookings,
                "--catalog",
                catalog,
                "--searches",
                log,
                "--out",
                live,
            )
            eventually(lambda: metric(client, "model_reloads_total", outcome="loaded"))
        finally:
            done.set()
        asking.result()

    retrained = tripfit.load(live)
    assert retrained.ranker.learned
    assert {gone, "novel"} & scores(post(client, "recommend", k=500)).keys() == {"novel"}
    assert client.get("/healthz").json()["model_trained_at"] != old
    trained_budget = retrained.budgets(["new"]).row(0, named=True)
    assert trained_budget["n_bookings"] == 2
    assert client.get("/v1/users/new/budget").json() == pytest.approx(trained_budget)
    post(client, "events", events=[event("cancel", booking_id="b")])
    assert client.get("/v1/users/new/budget").json()["n_bookings"] == 1


def test_a_damaged_model_is_refused_and_the_old_one_goes_on(serve, model_file, items, tmp_path):
    live = Path(shutil.copy(model_file, tmp_path / "live.tripfit"))
    client = serve(live)
    before = scores(post(client, "rank", session_id="a", items=items, timestamp=START))
    live.write_bytes(model_file.read_bytes()[:-100])
    eventually(lambda: metric(client, "model_reloads_total", outcome="refused"))
    assert client.get("/healthz").json()["status"] == "degraded"
    assert scores(post(client, "rank", session_id="b", items=items, timestamp=START)) == before
    shutil.copy(model_file, live)
    eventually(lambda: client.get("/healthz").json()["status"] == "ok")


@pytest.mark.parametrize("seed", range(3))
def test_a_tangled_day_scores_alike_live_and_from_its_log(engine, model, items, log, clock, seed):
    """Guests who sign in, sessionless events, retries, late bookings and cancellations."""
    draw, served, lists = random.Random(seed), {}, []
    for _ in range(400):
        clock.advance(seconds=draw.choice([0, 1, 40, 3000]))
        session = draw.randrange(6)
        who = {"session_id": f"s{session}", "user_id": draw.choice([None, f"u{session % 3}"])}
        sessionless = {"user_id": f"u{session % 3}"}
        item, name = draw.choice(items), str(draw.randrange(30))
        match draw.randrange(9):
            case 0 | 1 | 2:
                answer = rank(
                    engine, draw.sample(items, 8), **who, check_in=draw.choice([None, JUNE])
                )
                served |= by_list(answer.list_id, answer)
                lists.append(answer.list_id)
            case 3:
                recommend(engine, **draw.choice([who, sessionless, {}]), destination="Lisbon")
            case 4 | 5:
                action = draw.choice(["view", "click", "filter"])
                engine.record(
                    [event(action, item, **draw.choice([who, sessionless]), event_id=name)]
                )
            case 6 if lists:
                engine.record([event("book", item, list_id=draw.choice(lists), booking_id=name)])
            case 7:
                engine.record([event("cancel", booking_id=name)])
            case _:
                engine.offer([Offer(item_id=item.item_id, available=draw.random() < 0.8)])
    searches = read_service_log(log).searches
    offline = model.ranker.score_searches(searches, model.recommender)["score"]
    offline = dict(zip(searches.impressions["list_id", "item_id"].rows(), offline, strict=True))
    assert {key: offline[key] for key in served} == pytest.approx(served, abs=1e-6)


def said(row, names):
    return {name: row[name] for name in names if row[name] is not None}


@pytest.mark.parametrize("challenge", [False, True])
def test_trivago_sessions_score_alike_over_http_and_offline(
    serve, real_data, log, tmp_path, challenge
):
    def sample(name, users):
        (file,) = (real_data / "trivago").glob(f"{name}.*")
        rows = pl.read_csv(file, infer_schema=False)
        chosen = rows["user_id"].unique().sort().head(users).implode()
        rows.filter(pl.col("user_id").is_in(chosen)).write_csv(tmp_path / f"{name}.csv")
        return tmp_path / f"{name}.csv"

    model_file, sessions = tmp_path / "trivago.tripfit", sample("test", 60)
    tripfit.train(searches=sample("train", 600), challenge=challenge, trees=30).save(model_file)
    searches = read_searches(sessions, ReadSettings(challenge=challenge))
    client, served, ids = serve(model_file), {}, {}
    who_and_when = ["session_id", "user_id", "timestamp", "step"]
    steps = [*searches.lists.to_dicts(), *searches.actions.to_dicts()]  # at a tie, a list is first
    for row in sorted(steps, key=lambda row: (row["timestamp"], row["step"])):
        if "action" in row:
            fields = [*who_and_when, "action", "item_id", "detail", "price", "days"]
            post(client, "events", events=[said(row, fields)])
            continue
        own = attributes(searches.impressions, IMPRESSIONS)
        items = [
            {**said(item, ["item_id", "price", "days"]), "attributes": said(item, own)}
            for item in searches.impressions.filter(list_id=row["list_id"]).to_dicts()
        ]
        context = said(row, ["destination", *attributes(searches.lists, LISTS)])
        answer = post(client, "rank", **said(row, who_and_when), context=context, items=items)
        served |= by_list(row["list_id"], answer)
        ids[row["list_id"]] = answer["list_id"]

    assert len(ids) > 60
    assert offline_scores(model_file, sessions, tmp_path) == pytest.approx(served, abs=1e-6)
    as_logged = {(ids[list_id], item_id): score for (list_id, item_id), score in served.items()}
    assert offline_scores(model_file, log, tmp_path) == pytest.approx(as_logged, abs=1e-6)
    assert send(client, "recommend").status_code == 409  # it was trained without bookings
