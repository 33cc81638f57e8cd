"""A small simulated market, models trained on it, and services that serve them."""

import shutil
import socket
import threading
from contextlib import ExitStack, contextmanager

import httpx
import pytest
import uvicorn

import tripfit
from benchmarks.servers import HOST, free_port, redis_server
from tests.service.helpers import Clock, eventually
from tripfit.data.messages import Item
from tripfit.model.training import fit
from tripfit.service.app import create_app
from tripfit.service.engine import Engine
from tripfit.service.server import server_config
from tripfit.service.settings import TOKEN_VARIABLE, ServeSettings
from tripfit.settings import ReadSettings, TrainSettings
from tripfit.simulation import Market


@pytest.fixture(autouse=True)
def _no_token(monkeypatch):
    monkeypatch.delenv(TOKEN_VARIABLE, raising=False)


@pytest.fixture(scope="session")
def dataset():
    return Market(travellers=500, items=120, seed=1).dataset(sessions=900)


@pytest.fixture(scope="session")
def model_file(dataset, tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "simulated.tripfit"
    fit(dataset, ReadSettings(), TrainSettings(trees=30)).save(path)
    return path


@pytest.fixture(scope="session")
def model(model_file):
    return tripfit.load(model_file)


@pytest.fixture(scope="session")
def items(dataset):
    """Twelve bookable items of one destination, cheapest first."""
    rows = dataset.catalog.filter(destination="Lisbon", available=True).sort("price")
    fields = ("item_id", "price", "days", "margin", "supplier_id")
    return [Item(**row) for row in rows.gather_every(2).head(12).select(fields).to_dicts()]


@pytest.fixture
def log(tmp_path):
    return tmp_path / "log"


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture
def start(model, log, clock):
    """Start an engine on the fake clock, first stopping the one that has the same log."""
    running = {}

    def start(model=model, log=log, **settings):
        if log in running:
            running.pop(log).close()
        running[log] = Engine(model, ServeSettings(log=str(log), **settings), clock=clock)
        return running[log]

    yield start
    for engine in running.values():
        engine.close()


@pytest.fixture
def engine(start):
    return start()


@contextmanager
def _served(model_file, settings):
    app = create_app(model_file, settings)
    server = uvicorn.Server(server_config(lambda: app, settings))
    with socket.create_server((HOST, 0)) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        url = f"http://{HOST}:{listener.getsockname()[1]}"
        thread = threading.Thread(target=server.run, args=[[listener]])
        thread.start()
        try:
            eventually(lambda: server.started)
            with httpx.Client(base_url=url, timeout=60, trust_env=False) as client:
                yield client
        finally:
            server.should_exit = True
            thread.join()


@pytest.fixture
def serve(model_file, log):
    """Start the real application on a thread, and return a client of it."""
    with ExitStack() as stack:

        def serve(model_file=model_file, log=log, **settings):
            return stack.enter_context(_served(model_file, ServeSettings(log=str(log), **settings)))

        yield serve


@pytest.fixture
def client(serve):
    return serve()


class Redis:
    """A real server that a test may stop and start again."""

    def __init__(self, folder):
        self._folder, self._port, self._stack = folder, free_port(), ExitStack()
        self.url = f"redis://{HOST}:{self._port}/0"
        self.start()

    def start(self):
        self.process = self._stack.enter_context(redis_server(self._folder, self._port))

    def stop(self):
        self.process.kill()
        self._stack.close()


@pytest.fixture
def redis(needs, tmp_path):
    needs(shutil.which("redis-server"), "redis-server")
    server = Redis(tmp_path)
    yield server
    server.stop()
