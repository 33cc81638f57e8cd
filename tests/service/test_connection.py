"""HTTP as clients really speak it, byte by byte, and requests that arrive together."""

import json
import socket
from contextlib import ExitStack
from http.client import HTTPResponse

import msgspec
import pytest

from benchmarks.servers import HOST
from tests.service.helpers import at, event, metric, post, scores
from tripfit.data.log_reader import read_service_log
from tripfit.data.messages import RankRequest, RecommendRequest
from tripfit.market.policy import Policy
from tripfit.service import server
from tripfit.service.engine import Engine
from tripfit.service.log_writer import find_list
from tripfit.service.settings import Arm


class Wire:
    """A connection that sends just what it is told to."""

    def __init__(self, port):
        self.socket = socket.create_connection((HOST, port), timeout=30)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.send, self._stream = self.socket.sendall, self.socket.makefile("rb")

    def makefile(self, _mode):
        return self

    def __getattr__(self, name):
        return getattr(self._stream, name)

    def close(self):
        """A response closes its file, but the next response is in the same one."""

    def reply(self):
        response = HTTPResponse(self)
        response.begin()
        return response.status, json.loads(response.read()), response.headers

    def hang_up(self):
        self._stream.close()
        self.socket.close()


@pytest.fixture
def connect():
    with ExitStack() as stack:

        def connect(client):
            stack.callback((wire := Wire(client.base_url.port)).hang_up)
            return wire

        yield connect


def request(route, *headers, version="1.1", **fields):
    body = msgspec.json.encode(fields)
    lines = [f"POST /v1/{route} HTTP/{version}", f"Host: {HOST}", "Content-Type: application/json"]
    return "\r\n".join([*lines, f"Content-Length: {len(body)}", *headers, "", ""]).encode() + body


HEALTH = f"GET /healthz HTTP/1.1\r\nHost: {HOST}\r\n\r\n".encode()
#: What Java's HttpClient adds to a request unless it is told not to.
OFFER_OF_HTTP2 = ("Connection: Upgrade, HTTP2-Settings", "Upgrade: h2c", "HTTP2-Settings: AAEAAEAA")


@pytest.mark.parametrize(
    ("headers", "version", "stays_open"),
    [
        ((), "1.1", True),
        (("Expect: 100-continue",), "1.1", True),
        (OFFER_OF_HTTP2, "1.1", True),
        (("Connection: close",), "1.1", False),
        (("Connection: keep-alive",), "1.0", False),
    ],
)
@pytest.mark.parametrize("piece", [7, 10**6])
def test_every_manner_of_asking_gets_the_same_list(
    client, connect, items, headers, version, stays_open, piece
):
    expected = scores(post(client, "rank", session_id="a", items=items))
    wire = connect(client)
    asked = request("rank", *headers, version=version, session_id="b", items=items)
    for start in range(0, len(asked), piece):
        wire.send(asked[start : start + piece])
    status, answer, said = wire.reply()
    assert (status, scores(answer), said["content-type"]) == (200, expected, "application/json")
    assert said["date"]
    if stays_open:
        wire.send(HEALTH)
        assert wire.reply()[1]["status"] == "ok"
    else:
        assert wire.read() == b""


def test_pipelined_requests_take_effect_and_are_answered_in_order(client, connect, items):
    sold_out = {"item_id": items[0].item_id, "available": False}
    ask = request("rank", session_id="s", items=items)
    wire = connect(client)
    wire.send(ask + request("offers", offers=[sold_out]) + ask + HEALTH + request("rank") + ask)
    replies = [wire.reply()[:2] for _ in range(6)]
    assert [status for status, _ in replies] == [200, 200, 200, 200, 400, 200]
    assert [len(answer.get("items", ())) for _, answer in replies] == [12, 0, 11, 0, 0, 11]


@pytest.mark.parametrize("rubbish", [b"\0 what?\r\n\r\n", b"CONNECT / HTTP/1.1\r\n\r\n"])
def test_what_is_no_request_ends_the_connection_after_earlier_replies(
    client, connect, items, rubbish
):
    wire = connect(client)
    wire.send(request("rank", session_id="s", items=items) + rubbish)
    assert wire.reply()[0] == 200
    assert b"200 OK" not in wire.read()


@pytest.mark.parametrize("manner", [(), ("Connection: close",)])
def test_a_request_for_two_hosts_is_refused_however_it_comes(client, connect, items, manner):
    wire = connect(client)
    wire.send(request("rank", "Host: localhost", *manner, session_id="s", items=items))
    assert wire.readline().startswith(b"HTTP/1.1 400")


def test_a_chunked_body_is_read(client, items):
    body = msgspec.json.encode({"session_id": "s", "items": items})
    headers = {"content-type": "application/json"}
    answer = client.post("/v1/rank", content=iter([body[:9], body[9:]]), headers=headers)
    assert len(scores(answer.json())) == len(items)


def test_requests_that_arrive_together_get_their_own_answers(client, connect, items, log):
    wires = [connect(client) for _ in range(12)]
    for number, wire in enumerate(wires):
        bad = {"step": -1} if number == 5 else {}
        wire.send(request("rank", session_id=str(number), items=items[: number + 1], **bad))
    wires.pop().hang_up()
    for number, wire in enumerate(wires):
        status, answer, _ = wire.reply()
        if number == 5:
            assert (status, "step" in answer["detail"]) == (400, True)
        else:
            assert set(scores(answer)) == {item.item_id for item in items[: number + 1]}
    assert metric(client, "requests_total", route="/v1/rank", status="400") == 1
    assert read_service_log(log).searches.lists["session_id"].is_unique().all()


def test_a_fault_of_the_service_is_a_500_that_says_nothing_of_it(
    client, connect, items, monkeypatch
):
    wire, ask = connect(client), request("rank", session_id="s", items=items)
    with monkeypatch.context() as patch:
        patch.setattr(Engine, "_tick", lambda *_: {}["a secret"])
        wire.send(ask)
        status, answer, _ = wire.reply()
    assert (status, answer["detail"]) == (500, "Internal Server Error")
    wire.send(ask)
    assert wire.reply()[0] == 200


def test_an_idle_connection_is_closed(serve, connect, items, monkeypatch):
    monkeypatch.setattr(server, "KEEP_ALIVE_SECONDS", 0.2)
    wire = connect(serve())
    wire.send(request("rank", session_id="s", items=items))
    assert wire.reply()[0] == 200
    assert wire.read() == b""


@pytest.mark.parametrize("policy", [{}, {"max_relevance_loss": 0.05, "commission": 0.1}])
def test_lists_ranked_together_equal_those_ranked_in_turn(start, tmp_path, items, policy):
    arms = {"a": Arm(), "b": Arm(policy=Policy(**policy))}
    together, in_turn = (start(log=tmp_path / name, arms=arms) for name in ("one", "two"))
    visitors = [("s1", None), ("s2", "u"), ("s3", None), ("s1", None), ("s4", "u"), ("s5", "v")]
    requests = [
        RankRequest(
            session_id=session_id,
            user_id=user_id,
            timestamp=at(60 + number),
            items=items[number:] if number != 2 else [],
            context={"device": "mobile"} if number % 2 else None,
        )
        for number, (session_id, user_id) in enumerate(visitors)
    ]
    for engine in (together, in_turn):
        engine.record([event("click", items[7], session_id=id_) for id_ in ("s1", "s2")])
    answers = list(together.rank_each(requests))
    expected = list(map(in_turn.rank, requests))
    assert [(it.items, it.arm) for it in answers] == [(it.items, it.arm) for it in expected]
    assert {answer.arm for answer in answers} == {"a", "b"}
    for answer, asked in zip(answers, requests, strict=True):
        assert find_list(tmp_path / "one", answer.list_id).timestamp == asked.timestamp


@pytest.mark.parametrize("policy", [{}, {"max_relevance_loss": 0.05, "commission": 0.1}])
def test_recommendations_made_together_equal_those_made_in_turn(start, tmp_path, items, policy):
    together, in_turn = (start(log=tmp_path / it, policy=Policy(**policy)) for it in ("one", "two"))
    requests = [
        RecommendRequest(session_id="s1", user_id="u"),
        RecommendRequest(k=3),
        RecommendRequest(session_id="s2", max_price=800),
        RecommendRequest(explain=True),
        RecommendRequest(destination="nowhere"),
        RecommendRequest(session_id="s1"),  # which the first has tied to its user
        *(RecommendRequest(session_id=f"other {number}") for number in range(40)),
    ]
    for engine in (together, in_turn):
        engine.record(
            [event("click", items[7], session_id="s2"), event("book", items[2], user_id="u")]
        )
    answers = list(together.recommend_each(requests))
    assert [it.items for it in answers] == [in_turn.recommend(it).items for it in requests]
    assert answers[5].items == answers[0].items != answers[6].items
    for answer, asked in zip(answers, requests, strict=True):
        assert find_list(tmp_path / "one", answer.list_id).session_id == asked.session_id
