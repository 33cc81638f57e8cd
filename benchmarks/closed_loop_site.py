"""A simulated travel site that runs on tripfit: it serves, logs, and trains on its own log."""

from dataclasses import dataclass
from datetime import timedelta
from itertools import count
from pathlib import Path

import numpy as np

import tripfit
from tripfit.data.messages import Event
from tripfit.model.model import Model
from tripfit.service.engine import Engine
from tripfit.service.settings import ServeSettings
from tripfit.simulation import Market
from tripfit.simulation.files import simulate
from tripfit.simulation.visits import Visit

TRAVELLERS, ITEMS = 1_500, 240
#: Sessions in the log that the site had before tripfit. One list in ten is in random order.
PAST_SESSIONS = 1_500

#: Row → column → one seed's figure.
type Figures = dict[str, dict[str, float]]

_FIRST_MODELS: dict[tuple[int, bool], Model] = {}


@dataclass(frozen=True)
class Served:
    """One list, as it was answered."""

    visit: Visit
    list_id: str
    arm: str | None
    shown: list[str]
    #: In the order of the request's items.
    scores: np.ndarray

    def ordered_by(self, key: np.ndarray) -> list[str]:
        items = self.visit.request.items
        return [items[row].item_id for row in np.argsort(-key, kind="stable")]

    def clicks(self, key: np.ndarray | None = None) -> float:
        """The planted expectation of clicks: as shown, or in order of ``key``."""
        return self.visit.worth(self.shown if key is None else self.ordered_by(key)).clicks


class Site:
    """Two sites with one seed meet the same visitors, with the same luck."""

    def __init__(self, folder: Path, seed: int) -> None:
        self.market = Market(TRAVELLERS, ITEMS, seed)
        self.past = simulate(
            folder / "past", travellers=TRAVELLERS, items=ITEMS, sessions=PAST_SESSIONS, seed=seed
        )
        self._seed = seed
        self._logs = (folder / f"log-{number}" for number in count())

    def first_model(self, corrected: bool = True) -> Model:
        """What the past log teaches. Ask before the market moves: every claim shares it."""
        key = self._seed, corrected
        if key not in _FIRST_MODELS:
            _FIRST_MODELS[key] = self.train(self.past.searches, correct_position=corrected)
        return _FIRST_MODELS[key]

    def train(self, *searches: Path, **options: object) -> Model:
        return tripfit.train(
            bookings=self.past.bookings,
            catalog=self.market.catalog(),
            searches=list(searches),
            model="popular",  # the cheapest: only the ranker is on trial
            seed=self._seed,
            **options,
        )

    def serve(
        self, model: Model, sessions: int, days: float, **settings: object
    ) -> tuple[Path, list[Served]]:
        """Answer the next visitors, record what they do, and return the log and the answers."""
        log, now, served = next(self._logs), self.market.now, []
        # Simulated visitors book within minutes, so no list has to wait for its label.
        serving = ServeSettings(log=str(log), booking_window_days=0, **settings)
        with Engine(model, serving, clock=lambda: now, seed=self._seed) as engine:
            for visit in self.market.visits(sessions, days):
                now = visit.request.timestamp
                answer = engine.rank(visit.request)
                scores = {item.item_id: item.score for item in answer.items}
                if events := visit.respond(list(scores), answer.list_id):
                    engine.record(events)
                asked = np.array([scores[item.item_id] for item in visit.request.items])
                served.append(Served(visit, answer.list_id, answer.arm, list(scores), asked))
            now += timedelta(hours=1)  # a last record shows that the last lists have had their time
            engine.record([Event(action="search", session_id="sim-closing")])
        return log, served
