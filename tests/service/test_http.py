"""The routes, their limits, and who is let in."""

import signal
from urllib.parse import quote

import pytest
import schemathesis
import uvicorn
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from schemathesis import GenerationMode
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi.checks import response_schema_conformance, status_code_conformance
from threadpoolctl import threadpool_info

import tripfit
from tests.service.helpers import at, event, metric, post, scores, send
from tripfit.cli.app import main
from tripfit.data.log_reader import read_service_log
from tripfit.data.messages import MAX_ITEMS, Item
from tripfit.kernels.threads import thread_count
from tripfit.service import gate, server
from tripfit.service.settings import TOKEN_VARIABLE, ServeSettings

AWKWARD_IDS = ["0", "007", "7", "1e3", "NA", "900000000000", "1" * 20, "h-é/1", "a//b/", "%41\n"]
TOKEN = "a token for this test"
JSON = {"content-type": "application/json"}


def test_a_list_has_the_documented_shape(client, items):
    answer = post(client, "rank", session_id="s", items=items, explain=True)
    assert answer.keys() == {"list_id", "items", "degraded"}
    assert [item["rank"] for item in answer["items"]] == list(range(1, 13))
    assert list(scores(answer).values()) == sorted(scores(answer).values(), reverse=True)
    for item in answer["items"] + post(client, "recommend", explain=True)["items"]:
        assert item["reason"]
        assert sum(item["terms"].values()) == pytest.approx(item["score"], abs=1e-5)


def test_ids_come_back_exactly(client, log):
    items = [Item(item_id=name) for name in AWKWARD_IDS]
    assert set(scores(post(client, "rank", session_id="007", items=items))) == set(AWKWARD_IDS)
    assert read_service_log(log).searches.impressions["item_id"].to_list() == AWKWARD_IDS
    post(client, "events", events=[event("book", item_id="7", user_id=it) for it in AWKWARD_IDS])
    for name in AWKWARD_IDS:
        budget = client.get(f"/v1/users/{quote(name, safe='')}/budget").json()
        assert (budget["user_id"], budget["n_bookings"]) == (name, 1)


def test_equal_instants_in_different_offsets_are_equal(client, items):
    def after_click_at(timestamp):
        click = {"action": "click", "item_id": items[3].item_id, "session_id": timestamp}
        post(client, "events", events=[{**click, "timestamp": timestamp}])
        return scores(post(client, "rank", session_id=timestamp, items=items, timestamp=at(60)))

    assert after_click_at("2026-01-02T12:00:00Z") == after_click_at("2026-01-02T21:00:00+09:00")


def test_a_list_of_5000_works(client):
    items = [Item(item_id=str(number), price=50.0 + number) for number in range(5000)]
    assert len(scores(post(client, "rank", session_id="s", items=items))) == 5000


@pytest.mark.parametrize(
    ("route", "body", "field"),
    [
        ("rank", {"items": []}, "session_id"),
        ("rank", {"session_id": "s" * 257, "items": []}, "session_id"),
        ("rank", {"session_id": "s", "items": [{"item_id": "a"}] * (MAX_ITEMS + 1)}, "items"),
        ("rank", {"session_id": "s", "items": [{"item_id": 7}]}, "items[0].item_id"),
        ("rank", {"session_id": "s", "items": [{"item_id": "a", "price": -1}]}, "items[0].price"),
        ("rank", {"session_id": "s", "items": [], "usr_id": "u"}, "usr_id"),
        ("recommend", {"k": 0}, "k"),
        ("events", {"events": [{"action": "purchase"}]}, "events[0].action"),
        (
            "events",
            {"events": [{"action": "view", "timestamp": "2026-01-02T12:00:00"}]},
            "timestamp",
        ),
        (
            "events",
            {"events": [{"action": "view", "timestamp": "0001-01-01T00:00:00Z"}]},
            "timestamp",
        ),
        ("offers", {"offers": [{"item_id": "a", "check_in": "01/02/2026"}]}, "offers[0].check_in"),
    ],
)
def test_a_bad_field_is_named(client, route, body, field):
    response = send(client, route, **body)
    assert response.status_code == 400
    assert f"{field}`" in response.json()["detail"]


def test_bodies_that_are_not_json_or_too_large(client, monkeypatch):
    for body in (b"", b"{", b'{"session_id": "\xff", "items": []}', b"[" * 100_000):
        assert client.post("/v1/rank", content=body, headers=JSON).status_code == 400
    monkeypatch.setattr(gate, "MAX_BODY_BYTES", 1000)
    for body in (b" " * 1001, iter([b" " * 600] * 2)):  # with a stated length, and without
        assert client.post("/v1/rank", content=body, headers=JSON).status_code == 413
    assert client.get("/v1/rank").status_code == 405
    assert client.get("/v1/users/budget").status_code == 404


def test_a_page_of_another_origin_cannot_post(client, log):
    body = b'{"offers": [{"item_id": "a", "price": 1}]}'

    def status(**headers):
        return client.post("/v1/offers", content=body, headers=JSON | headers).status_code

    assert status(origin="https://elsewhere.example") == 403
    assert status(origin="http://127.0.0.1:1") == 403
    assert status(origin="null") == 403
    assert status(**{"content-type": "text/plain"}) == 415
    assert status(host="rebound.example", origin="http://rebound.example") == 403
    assert client.get("/v1/users/u/budget", headers={"host": "rebound.example"}).status_code == 403
    assert metric(client, "offers") == 0
    assert status(origin=str(client.base_url).rstrip("/")) == 200
    assert status(host="localhost:8000") == status(host="[::1]:8000") == 200


def test_a_proxys_name_can_be_allowed(serve):
    client = serve(allowed_hosts=["ranker.example"])
    headers = {"host": "ranker.example:8443", "origin": "https://ranker.example:8443"}
    assert client.post("/v1/recommend", json={}, headers=headers).status_code == 200


def test_a_token_guards_everything_but_health(serve, monkeypatch):
    monkeypatch.setenv(TOKEN_VARIABLE, TOKEN)
    client = serve()
    assert client.get("/healthz").status_code == 200
    for path in ("/", "/metrics", "/schema", "/v1/users/u/budget", "/console/destinations"):
        assert client.get(path).status_code == 401
        assert client.get(path, headers={"authorization": f"Bearer {TOKEN}"}).status_code == 200
        assert client.get(path, auth=("anyone", TOKEN)).status_code == 200
    for path in ("/v1/rank", "/v1/recommend", "/v1/events", "/v1/offers", "/console/list"):
        for wrong in ("", "Bearer", f"Bearer {TOKEN}x", "Basic x", TOKEN):
            assert client.post(path, json={}, headers={"authorization": wrong}).status_code == 401


@pytest.mark.parametrize(
    ("flags", "remedy"),
    [
        (["--host", "0.0.0.0"], TOKEN_VARIABLE),
        (["--host", ""], TOKEN_VARIABLE),
        (["--host", "ranker.example"], TOKEN_VARIABLE),
        (["--workers", "2"], "--redis"),
    ],
)
def test_unsafe_set_ups_are_refused_before_any_socket(
    model_file, monkeypatch, capsys, flags, remedy
):
    monkeypatch.setattr(server, "_bound", lambda _: pytest.fail("it went on to bind"))
    with pytest.raises(SystemExit) as stopped:
        main(["serve", str(model_file), *flags])
    assert stopped.value.code == 2
    assert remedy in capsys.readouterr().err


def test_serving_keeps_to_the_thread_limit_and_restores_the_callers(model_file, log, monkeypatch):
    def pools():
        return [thread_count(), *(pool["num_threads"] for pool in threadpool_info())]

    before, during = pools(), []
    monkeypatch.setattr(uvicorn.Server, "run", lambda *_: during.extend(pools()))
    server.serve(model_file, ServeSettings(port=0, log=str(log), threads=1))
    assert set(during) == {1}
    assert pools() == before


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_a_stop_at_the_moment_of_starting_is_orderly(model_file, log, monkeypatch, stop):
    handler = signal.getsignal(stop)
    monkeypatch.setattr(server, "_announce", lambda *_: signal.raise_signal(stop))
    server.serve(model_file, ServeSettings(port=0, log=str(log)))
    assert signal.getsignal(stop) == handler
    assert any(log.glob(".state/*.snapshot*"))


def test_a_taken_port_is_a_plain_error(model_file, client, capsys):
    with pytest.raises(SystemExit):
        main(["serve", str(model_file), "--port", str(client.base_url.port)])
    assert "--port" in capsys.readouterr().err


def test_the_config_file_reaches_the_service_and_flags_win(model_file, tmp_path, monkeypatch):
    config = tmp_path / "serve.toml"
    config.write_text(
        'port = 9000\n[serve]\nmax_sessions = 5\nallowed_hosts = ["a"]\nlog = "here"\n'
        "[policy]\nmax_relevance_loss = 0.02\n"
        "[arms.a]\nweight = 9\n[arms.b.policy]\nmax_relevance_loss = 0.1\n"
    )
    got = []
    monkeypatch.setattr(server, "serve", lambda _, settings: got.append(settings))
    with pytest.raises(SystemExit):
        main(["serve", str(model_file), "--config", str(config), "--log", "there"])
    (it,) = got
    assert (it.port, it.max_sessions, it.allowed_hosts, it.log) == (9000, 5, ["a"], "there")
    assert (it.policy.max_relevance_loss, it.arms["b"].policy.max_relevance_loss) == (0.02, 0.1)
    assert it.arm_weights == {"a": 9, "b": 1}


def test_metrics_count_latency_fallbacks_model_age_and_evictions(serve, items):
    client = serve(max_sessions=2)
    for name in "abcde":
        post(client, "rank", session_id=name, items=items)
    post(client, "recommend")
    send(client, "rank")
    client.get("/v1/users/someone/budget")
    assert metric(client, "request_duration_seconds_bucket", route="/v1/rank", le="+Inf") == 6
    assert metric(client, "requests_total", route="/v1/rank", status="400") == 1
    assert metric(client, "fallbacks_total", cause="cold_start") == 1
    assert metric(client, "evictions_total", store="sessions") == 3
    assert metric(client, "model_age_seconds") > 0
    assert "someone" not in client.get("/metrics").text


def test_a_model_without_searches_ranks_and_says_so(serve, dataset, items, tmp_path):
    tripfit.train(bookings=dataset.bookings, catalog=dataset.catalog).save(tmp_path / "m")
    answer = post(serve(tmp_path / "m"), "rank", session_id="s", items=items, explain=True)
    assert len(answer["items"]) == 12
    assert "no ranker" in answer["fallback"]


def test_schemathesis_finds_no_fault(client):
    schema = schemathesis.openapi.from_dict(client.get("/schema").json())
    schema.validate()
    operations = [result.ok() for result in schema.get_all_operations()]
    assert len(operations) == 6
    checks = [not_a_server_error, status_code_conformance, response_schema_conformance]
    for operation in operations:

        @given(st.one_of(operation.as_strategy(generation_mode=mode) for mode in GenerationMode))
        @settings(max_examples=25, suppress_health_check=list(HealthCheck))
        def survives(case):
            response = case.call(base_url=str(client.base_url))
            assert response.status_code < 500
            if response.status_code not in (404, 405):
                case.validate_response(response, checks=checks)

        survives()
