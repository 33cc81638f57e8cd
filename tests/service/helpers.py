"""Short ways to say what the service's tests keep saying."""

import time
from datetime import UTC, datetime, timedelta

import msgspec
from prometheus_client.parser import text_string_to_metric_families

from tripfit.data.messages import Event, RankRequest, RecommendRequest

#: Just after the simulated market's history ends.
START = datetime(2026, 1, 2, 12, tzinfo=UTC)


class Clock:
    """A clock that moves only when told to."""

    def __init__(self):
        self.now = START

    def __call__(self):
        return self.now

    def advance(self, **amount):
        self.now += timedelta(**amount)


def at(seconds):
    return START + timedelta(seconds=seconds)


def event(action, item=None, **fields):
    said = {"item_id": item.item_id, "price": item.price, "days": item.days} if item else {}
    return Event(action=action, **said | fields)


def rank(engine, items, session_id="s", **fields):
    return engine.rank(RankRequest(session_id=session_id, items=items, **fields))


def recommend(engine, **fields):
    return engine.recommend(RecommendRequest(**fields))


def scores(answer):
    """Item id → score, from the top down, of an engine's answer or a JSON one."""
    return {item["item_id"]: item["score"] for item in msgspec.to_builtins(answer)["items"]}


def send(client, route, **body):
    return client.post(f"/v1/{route}", json=msgspec.to_builtins(body))


def post(client, route, **body):
    response = send(client, route, **body)
    assert response.status_code == 200, response.text
    return response.json()


def metric(client, name, **labels):
    """The sum of a metric's samples that have these labels."""
    families = text_string_to_metric_families(client.get("/metrics").text)
    samples = [sample for family in families for sample in family.samples]
    named = [sample for sample in samples if sample.name == f"tripfit_{name}"]
    return sum(sample.value for sample in named if labels.items() <= sample.labels.items())


def eventually(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
