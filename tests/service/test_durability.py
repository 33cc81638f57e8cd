"""Whatever was acknowledged is there after a crash, and what cannot be kept is refused."""

import asyncio
import errno
import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import datetime
from itertools import count

import httpx
import pytest

from benchmarks.servers import HOST, free_port, tripfit_server
from tests.service.helpers import at, event, eventually, post, rank, scores, send
from tripfit.data.log_reader import read_service_log
from tripfit.data.messages import Offer
from tripfit.errors import SettingsError
from tripfit.service import log_writer
from tripfit.service.engine import Engine
from tripfit.service.log_writer import Unavailable
from tripfit.service.snapshots import Snapshots
from tripfit.service.worker import CHORE_SECONDS


def busy(engine, items, name):
    engine.offer([Offer(item_id=items[len(name)].item_id, available=False)])
    rank(engine, items, name, user_id="u")
    engine.record([event("click", items[0], session_id=name), event("book", items[9], user_id="u")])


def remembered(engine):
    stores = engine.state.sessions, engine.state.bookings
    folders = [{key: it.drawers for key, it in store.folders.items()} for store in stores]
    return folders, list(engine.state.offers.snapshot())


def snapshot(engine):
    asyncio.run(engine.snapshots.save(engine.state, engine.log.place))


def test_a_restart_rebuilds_the_state_from_the_log(start, items):
    engine = start(log_megabytes=0.002)
    for name in ("a", "bb", "ccc"):
        busy(engine, items, name)
    assert remembered(start()) == remembered(engine)


@pytest.mark.parametrize("expiry", ["9999-12-31T23:59:59-05:00", "0001-01-01T00:00:00+05:00"])
def test_an_expiry_at_the_end_of_time_fits_in_a_snapshot(start, items, log, expiry):
    engine = start()
    engine.offer([Offer(item_id=items[0].item_id, expires_at=datetime.fromisoformat(expiry))])
    snapshot(engine)
    for file in log.glob("*.jsonl"):
        file.unlink()
    assert remembered(start()) == remembered(engine)


def test_failing_housekeeping_shows_in_the_health(serve, monkeypatch):
    client = serve()
    assert client.head("/healthz").status_code == 200
    with monkeypatch.context() as patch:
        patch.setattr(log_writer.LogWriter, "review", lambda *_: 1 / 0)
        eventually(lambda: client.get("/healthz").json()["status"] == "degraded")
    eventually(lambda: client.get("/healthz").json()["status"] == "ok")


def test_a_failed_snapshot_shows_in_the_health_until_one_succeeds(serve, monkeypatch):
    client = serve(log_megabytes=0.001)

    def status_after_writing():
        post(client, "events", events=[event("search", detail="x" * 2000)])
        return client.get("/healthz").json()["status"]

    with monkeypatch.context() as patch:
        patch.setattr(Snapshots, "save", lambda *_: 1 / 0)
        eventually(lambda: status_after_writing() == "degraded")
        time.sleep(4 * CHORE_SECONDS)  # turns in which no snapshot is due
        assert client.get("/healthz").json()["status"] == "degraded"
    eventually(lambda: status_after_writing() == "ok")


def test_a_restart_reads_only_what_followed_the_snapshot(start, items, log):
    engine = start(log_megabytes=0.002)
    for name in ("a", "bb", "ccc"):
        busy(engine, items, name)
    engine = start()
    busy(engine, items, "dddd")
    snapshot(engine)
    snapshot_at = engine.log.bytes_written
    busy(engine, items, "eeeee")
    restarted = start()
    assert remembered(restarted) == remembered(engine)
    assert restarted.snapshots.tail_bytes == engine.log.bytes_written - snapshot_at

    snapshot(restarted)
    for file in log.glob("*.jsonl"):
        file.unlink()
    assert len(list(log.glob(".state/*.snapshot*"))) == 1
    assert remembered(start()) == remembered(engine)


def test_requests_during_a_snapshot_count_once(start, items):
    engine = start()
    for number in range(200):
        rank(engine, items[:2], str(number))

    async def interleave():
        saving = asyncio.create_task(engine.snapshots.save(engine.state, engine.log.place))
        for number in range(195, 200):
            await asyncio.sleep(0)
            busy(engine, items, str(number))
        await saving

    asyncio.run(interleave())
    assert remembered(start()) == remembered(engine)


def test_a_damaged_snapshot_gives_way_to_the_log(start, items, log, caplog):
    busy(engine := start(), items, "a")
    snapshot(engine)
    (file,) = log.glob(".state/*.snapshot*")
    content = bytearray(file.read_bytes())
    content[len(content) // 2] ^= 1
    file.write_bytes(content)
    assert remembered(start()) == remembered(engine)
    assert "damaged" in caplog.text


def test_the_running_service_takes_snapshots(serve, items, log):
    client = serve(log_megabytes=0.01)
    for _ in range(60):
        post(client, "rank", session_id="s", items=items)
    eventually(lambda: any(log.glob(".state/*.snapshot*")))


def test_a_torn_last_line_stops_neither_restart_nor_training(start, items, log):
    busy(engine := start(), items, "a")
    (file,) = log.glob("*.jsonl")
    with file.open("ab") as opened:
        opened.write(b'{"type":"events","at":"2026-01-02T12:')
    restarted = start()
    assert remembered(restarted) == remembered(engine)
    busy(restarted, items, "bb")
    assert read_service_log(log).searches.lists.height == 2


def test_two_services_cannot_share_a_log_without_redis(engine, model):
    with pytest.raises(SettingsError, match="Another service"):
        Engine(model, engine.settings)


def test_a_deleted_log_file_is_replaced(engine, items, log, clock):
    for file in log.glob("*.jsonl"):
        file.unlink()
    engine.log.review(clock())
    list_id = rank(engine, items).list_id
    assert read_service_log(log).searches.lists["list_id"].to_list() == [list_id]


@pytest.fixture
def disk(monkeypatch):
    """Lets the log write only ``disk.room`` more bytes."""

    class Disk:
        room = 10**9

        def __getattr__(self, name):
            return getattr(os, name)

        def write(self, descriptor, data):
            if not self.room:
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
            written = os.write(descriptor, data[: self.room])
            self.room -= written
            return written

    monkeypatch.setattr(log_writer, "os", disk := Disk())
    return disk


def test_a_full_disk_gives_503_and_leaves_no_trace(client, items, log, disk, caplog):
    untouched = scores(post(client, "rank", session_id="a", items=items, timestamp=at(60)))
    disk.room = 20
    refused = [
        send(client, "events", events=[event("click", items[0], session_id="b", timestamp=at(0))]),
        send(client, "offers", offers=[Offer(item_id=items[0].item_id, available=False)]),
        send(client, "rank", session_id="b", items=items, timestamp=at(1)),
        client.get("/healthz"),
    ]
    assert all(it.status_code == 503 and "No space left" in it.text for it in refused)
    disk.room = 10**9
    eventually(lambda: client.get("/healthz").status_code == 200)
    assert scores(post(client, "rank", session_id="b", items=items, timestamp=at(60))) == untouched
    searches = read_service_log(log).searches
    assert (searches.lists.height, searches.actions.height) == (2, 0)
    assert "damaged" not in caplog.text


def test_a_disk_that_fills_at_rotation_recovers(start, items, log, disk):
    engine = start(log_megabytes=0.0005)
    rank(engine, items)
    disk.room = 20
    with pytest.raises(Unavailable):
        rank(engine, items)
    disk.room = 10**9
    rank(engine, items)
    assert read_service_log(log).searches.lists.height == 2


def test_what_was_acknowledged_survives_kill_9_and_sigterm_lets_requests_end(
    model_file, items, log
):
    port, acknowledged = free_port(), []
    gone = items[0].item_id

    def book_until_cut_off(client):
        with suppress(httpx.TransportError):
            for number in count():
                post(client, "events", events=[event("book", items[1], user_id=f"u{number}")])
                acknowledged.append(f"u{number}")

    with httpx.Client(base_url=f"http://{HOST}:{port}", timeout=60, trust_env=False) as client:
        with tripfit_server(model_file, log, port, "--log-megabytes", 0.005) as process:
            post(client, "offers", offers=[Offer(item_id=gone, available=False)])
            with ThreadPoolExecutor(1) as pool:
                booking = pool.submit(book_until_cut_off, client)
                eventually(lambda: len(acknowledged) >= 100 or booking.done())
                process.send_signal(signal.SIGKILL)
                booking.result()
        assert set(acknowledged) <= set(read_service_log(log).bookings["user_id"])

        with tripfit_server(model_file, log, port) as process:
            assert gone not in scores(post(client, "rank", session_id="s", items=items))
            for user_id in acknowledged[::10] + acknowledged[-1:]:
                assert client.get(f"/v1/users/{user_id}/budget").json()["n_bookings"] == 1

            halves = b'{"events": [', b'{"action": "view", "session_id": "last"}]}'

            def body_that_outlasts_sigterm():
                yield halves[0]
                client.get("/healthz")  # by its answer, the request above is under way
                process.terminate()
                time.sleep(0.5)
                yield halves[1]

            length = str(len(b"".join(halves)))
            headers = {"content-type": "application/json", "content-length": length}
            last = client.post("/v1/events", content=body_that_outlasts_sigterm(), headers=headers)
            assert last.json() == {"accepted": 1}
            assert process.wait(60) == 0
    assert any(log.glob(".state/*.snapshot*"))
