"""The routes."""

from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from litestar import Litestar, Request, Response, get, route
from litestar.exceptions import NotFoundException
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4

from tripfit.data.messages import MAX_ID_LENGTH
from tripfit.errors import DataError, TripfitError
from tripfit.service import openapi
from tripfit.service.answers import Budget, Health, Problem
from tripfit.service.bulk import in_turn
from tripfit.service.console import Console
from tripfit.service.endpoint import BulkHandler, Endpoint, Handler, problem_of
from tripfit.service.front import Front
from tripfit.service.gate import Gate
from tripfit.service.settings import ServeSettings, token
from tripfit.service.worker import Worker


def create_app(model: Path, settings: ServeSettings, board: Path | None = None) -> Front:
    """Load the model, rebuild the state, and return the ASGI application that serves them."""
    worker = Worker(model, settings, board)
    console = Console(worker.engine)
    endpoints = _endpoints(worker)
    document = openapi.document(endpoints, guarded=bool(token()))

    @get("/v1/users/{rest:path}")
    async def budget(request: Request[Any, Any, Any]) -> Budget:
        return await worker.budget(_user_id(request.scope["raw_path"]))

    @route("/healthz", http_method=["GET", "HEAD"])
    async def health() -> Response[Health]:
        report = worker.health()
        return Response(report, status_code=503 if report.status == "unavailable" else 200)

    @get("/metrics")
    async def metrics() -> Response[bytes]:
        return Response(worker.scrape(), headers={"content-type": CONTENT_TYPE_PLAIN_0_0_4})

    @get(["/schema", "/schema/openapi.json"])
    async def schema() -> dict[str, Any]:
        return document

    litestar = Litestar(
        [budget, health, metrics, schema, *console.routes()],
        lifespan=[lambda _: worker.running()],
        exception_handlers={TripfitError: _refuse},
        openapi_config=None,
        logging_config=None,
    )
    gate = Gate(token(), settings.allowed_hosts)
    endpoints.append(Endpoint("/console/list", console.arrange))
    return Front(gate, endpoints, litestar, worker.engine.tally)


def _endpoints(worker: Worker) -> list[Endpoint]:
    """The public routes that take a body. Without Redis, the engine alone answers them.

    News comes first, so that a list knows of whatever arrived together with it.
    """
    engine = worker.engine
    routes: dict[str, tuple[Handler, BulkHandler]] = {
        "/v1/offers": (worker.offers, partial(in_turn, lambda batch: engine.offer(batch.offers))),
        "/v1/events": (worker.events, partial(in_turn, lambda batch: engine.record(batch.events))),
        "/v1/rank": (worker.rank, engine.rank_each),
        "/v1/recommend": (worker.recommend, engine.recommend_each),
    }
    return [
        Endpoint(path, handler, None if worker.shared else in_bulk)
        for path, (handler, in_bulk) in routes.items()
    ]


def _user_id(raw_path: bytes) -> str:
    """From the path as it was sent, since routing tidies the slashes that an id may hold."""
    before, after = openapi.BUDGET_PATH.split("{user_id}")
    path = unquote(raw_path.decode("latin-1"))
    if not (path.startswith(before) and path.removeprefix(before).endswith(after)):
        raise NotFoundException
    user_id = path[len(before) : -len(after)]
    if not 1 <= len(user_id) <= MAX_ID_LENGTH:
        raise DataError(f"Expected `user_id` to have 1 to {MAX_ID_LENGTH} characters.")
    return user_id


def _refuse(_: Request[Any, Any, Any], error: TripfitError) -> Response[Problem]:
    problem = problem_of(error)
    return Response(problem, status_code=problem.status_code)
