"""The page at ``/``. Its session lives in the browser, so none of it is logged or kept."""

from datetime import datetime, timedelta
from importlib.resources import files
from typing import Annotated, Any

import polars as pl
from litestar import Response, get
from litestar.handlers import HTTPRouteHandler
from msgspec import Meta, Struct
from msgspec.structs import replace

from tripfit.data.messages import Event, Id, Item, Label, Message, RankRequest, RecommendRequest
from tripfit.data.simulated import is_simulated
from tripfit.market.policy import Policy
from tripfit.model.live import RankedItem, rank_list, recommend_list
from tripfit.ranker.timeline import MAX_EVENTS, pack_event
from tripfit.service.engine import SAMPLE_ITEMS, Engine

MAX_DESTINATIONS = 500
#: Clicks are spaced as a real visitor's would be, since the ranker reads the time between them.
PACE = timedelta(seconds=30)
SESSION = "console"
NO_CATALOG = (
    "This model has no catalogue, so the console borrows lists that the service was asked to rank. "
    "Send one to /v1/rank, then reload this page."
)

_FILES = {
    "/": ("index.html", "text/html"),
    "/console/console.css": ("console.css", "text/css"),
    "/console/console.js": ("console.js", "text/javascript"),
    "/console/icon.svg": ("icon.svg", "image/svg+xml"),
}
_HEADERS = {
    "content-security-policy": "default-src 'self'; frame-ancestors 'none'",
    "x-content-type-options": "nosniff",
}

type Interval = dict[str, float | None]


class Visit(Message, kw_only=True):
    """Everything that has been done on the page."""

    destination: Label | None = None
    user_id: Id | None = None
    events: Annotated[list[Event], Meta(max_length=MAX_EVENTS)]


class Page(Struct):
    """What to draw."""

    items: list[RankedItem]
    budget: Interval
    budget_on_arrival: Interval
    notice: str | None


class Console:
    """It shows the main model under the main policy, on today's offers."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine

    def routes(self) -> list[HTTPRouteHandler]:
        """Those that take no body."""

        @get("/console/destinations")
        async def destinations() -> dict[str, Any]:
            return self._destinations()

        return [destinations, *(_file(path, *file) for path, file in _FILES.items())]

    async def arrange(self, visit: Visit) -> Page:
        """Rank the destination's list after the page's clicks, as ``/v1/rank`` would."""
        now = self._engine.clock()
        model, policy, _ = self._engine.contenders[None]
        items, names = self._candidates(visit.destination, now)
        history = b"".join(
            pack_event(replace(event, session_id=SESSION, timestamp=now + ago * PACE))
            for ago, event in enumerate(visit.events, -len(visit.events))
        )
        request = RankRequest(
            session_id=SESSION,
            user_id=visit.user_id,
            timestamp=now,
            context={"destination": visit.destination},
            items=items,
            explain=True,
        )
        offers = self._engine.state.offers
        ranked = rank_list(
            model.ranker, model.recommender, request, history, offers, policy, 0, now, model.listed
        )
        for entry, row in zip(ranked.items, ranked.shown, strict=True):
            entry.name, entry.days = names.get(entry.item_id), ranked.candidates[row].days
        return Page(
            ranked.items,
            model.ranker.session_budget(visit.user_id, history, model.recommender),
            model.ranker.session_budget(visit.user_id, b"", model.recommender),
            ranked.fallback if items or model.recommender else NO_CATALOG,
        )

    def _candidates(
        self, destination: str | None, now: datetime
    ) -> tuple[list[Item], dict[str, str | None]]:
        """The list that a stranger would be sent, which stands for the caller's, and its names."""
        main = self._engine.contenders[None]
        if main.storefront is None:
            samples = self._engine.samples
            return samples.get(destination) or next(iter(samples.values()), []), {}
        wish = RecommendRequest(destination=destination, k=SAMPLE_ITEMS)
        examination = main.model.ranker.examination
        popular = recommend_list(
            main.storefront.at(None, now), wish, [], Policy(), examination, 0, now.date()
        )
        return popular.candidates, {item.item_id: item.name for item in popular.items}

    def _destinations(self) -> dict[str, Any]:
        """Those with the most items, by name."""
        recommender = self._engine.contenders[None].model.recommender
        if recommender is None:
            names = [name for name in self._engine.samples if isinstance(name, str)]
            ids = [item.item_id for items in self._engine.samples.values() for item in items]
        else:
            catalog = recommender.catalog
            counts = catalog.group_by("destination").len().drop_nulls()
            names = counts.top_k(MAX_DESTINATIONS, by=["len", "destination"])[
                "destination"
            ].to_list()
            ids = catalog["item_id"].to_list()
        simulated = is_simulated(pl.Series(ids, dtype=pl.String))
        return {"destinations": sorted(names), "simulated": simulated}


def _file(path: str, name: str, media_type: str) -> HTTPRouteHandler:
    content = (files(__package__) / "static" / name).read_bytes()

    @get(path)
    async def send_file() -> Response[bytes]:
        return Response(content, media_type=media_type, headers=_HEADERS)

    return send_file
