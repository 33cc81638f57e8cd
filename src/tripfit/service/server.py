"""Running the service: the socket, the processes, and their orderly end."""

import logging
import multiprocessing
import os
import shutil
import signal
import socket
import sys
import webbrowser
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Thread

import uvicorn
from uvicorn.supervisors import Multiprocess

from tripfit.errors import SettingsError
from tripfit.kernels.threads import limit_threads
from tripfit.progress import notices, task
from tripfit.service.app import create_app
from tripfit.service.connection import Connection
from tripfit.service.front import Front
from tripfit.service.log_writer import claim_folder
from tripfit.service.reloading import ModelFiles
from tripfit.service.settings import TOKEN_VARIABLE, ServeSettings, is_loopback, token

#: How long requests under way may take once the service is told to stop.
GRACE_SECONDS = 10
#: Longer than the 60 s for which common load balancers keep an idle connection.
KEEP_ALIVE_SECONDS = 75
#: A worker that is loading a large model is slow to answer its supervisor, and not dead.
WORKER_PATIENCE_SECONDS = 120
#: How long a reload's thread may keep a request waiting for the interpreter.
SWITCH_SECONDS = 0.0005

_for_life = ExitStack()


def serve(
    model_path: str | os.PathLike[str], settings: ServeSettings, *, open_console: bool = False
) -> None:
    """Answer requests until the process is interrupted or terminated."""
    if not is_loopback(settings.host) and not token():
        raise SettingsError(
            f"Anyone who can reach {settings.host!r} could read budgets and change prices. Set "
            f"{TOKEN_VARIABLE} to a long random secret first, or keep --host 127.0.0.1."
        )
    model = Path(model_path)
    run: Callable[[], None]
    with limit_threads(settings.threads), _bound(settings) as listener, ExitStack() as stack:
        with task("Loading the model and the log's tail"):
            if settings.workers == 1:
                app = create_app(model, settings)
                config = server_config(lambda: app, settings)
                run = partial(stack.enter_context(_stoppable(config)).run, [listener])
            else:
                _check_for_workers(model, settings)
                board = Path(stack.enter_context(TemporaryDirectory(prefix="tripfit-")))
                config = server_config(partial(_spawned_app, model, settings, board), settings)
                run = Multiprocess(config, [listener]).run
        listener.listen(config.backlog)
        _announce(model, listener, open_console)
        run()


def server_config(factory: Callable[[], Front], settings: ServeSettings) -> uvicorn.Config:
    """How uvicorn runs the application that ``factory`` makes."""
    return uvicorn.Config(
        factory,
        factory=True,
        interface="asgi3",
        workers=settings.workers,
        http=Connection,
        lifespan="on",
        ws="none",
        log_level="warning",
        access_log=False,
        proxy_headers=False,
        server_header=False,
        timeout_keep_alive=KEEP_ALIVE_SECONDS,
        timeout_graceful_shutdown=GRACE_SECONDS,
        timeout_worker_healthcheck=WORKER_PATIENCE_SECONDS,
    )


def _bound(settings: ServeSettings) -> socket.socket:
    """Take the port at once, so that a clash shows early, but listen only when ready."""
    family = socket.AF_INET6 if ":" in settings.host else socket.AF_INET
    listener = socket.socket(family, socket.SOCK_STREAM, socket.IPPROTO_TCP)
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    try:
        listener.bind((settings.host, settings.port))
    except OSError as error:
        listener.close()
        raise SettingsError(
            f"Cannot listen on {settings.host} port {settings.port}: {error.strerror}. "
            "Choose another --host or --port."
        ) from None
    return listener


def _check_for_workers(model: Path, settings: ServeSettings) -> None:
    """Meet here, as a plain message, what would stop every worker. It also compiles for them."""
    from tripfit.service.shared import connect

    connect(settings.redis or "")
    ModelFiles(model, settings).load_all()
    claim_folder(Path(settings.log), shared=True).close()


def _spawned_app(model: Path, settings: ServeSettings, board: Path) -> Front:
    """A worker is spawned, not forked, so that it inherits no thread pool; nor any set-up."""
    notices.addHandler(logging.StreamHandler())
    notices.setLevel(logging.INFO)
    _for_life.enter_context(limit_threads(settings.threads))
    sys.setswitchinterval(SWITCH_SECONDS)
    Thread(target=_end_with_parent, args=[board], daemon=True).start()
    return create_app(model, settings, board)


def _end_with_parent(board: Path) -> None:
    """A worker that outlived its killed supervisor would keep the port from the next one."""
    if (parent := multiprocessing.parent_process()) is not None:
        parent.join()
        os.kill(os.getpid(), signal.SIGTERM)
        shutil.rmtree(board, ignore_errors=True)


def _announce(model: Path, listener: socket.socket, open_console: bool) -> None:
    host, port = listener.getsockname()[:2]
    url = f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
    notices.info(f"Serving {model} at {url} (Ctrl-C stops it)")
    if open_console:  # on a thread, since a terminal's browser returns only when it is closed
        Thread(target=webbrowser.open, args=[url], daemon=True).start()


@contextmanager
def _stoppable(config: uvicorn.Config) -> Iterator[uvicorn.Server]:
    """A server that a signal ends in good order, even before it runs.

    Uvicorn raises the signal again after its shutdown, but being asked to stop is no failure.
    """
    server = uvicorn.Server(config)
    with ExitStack() as restore:
        for stop in (signal.SIGINT, signal.SIGTERM):
            restore.callback(signal.signal, stop, signal.signal(stop, server.handle_exit))
        restore.callback(sys.setswitchinterval, sys.getswitchinterval())
        sys.setswitchinterval(SWITCH_SECONDS)
        yield server
