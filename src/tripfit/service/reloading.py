"""Loading a model so that its first request is quick, and noticing when it is replaced."""

import asyncio
from datetime import UTC, datetime
from pathlib import Path

from tripfit.data.messages import Event, Item, Offer, RankRequest, RecommendRequest
from tripfit.market.policy import Policy
from tripfit.market.storefront import Storefront
from tripfit.model.live import rank_list, recommend_list
from tripfit.model.model import Model, load
from tripfit.progress import notices
from tripfit.ranker.timeline import pack_event
from tripfit.recommender.recommender import Recommender
from tripfit.service.engine import Contender, Engine
from tripfit.service.settings import ServeSettings
from tripfit.service.snapshots import SLICE

type Version = tuple[int, int, int] | None


class ModelFiles:
    """The main model's file, and those that arms name."""

    def __init__(self, main: Path, settings: ServeSettings) -> None:
        self._settings = settings
        named = settings.arm_models
        self._paths: dict[str | None, Path] = {None: main, **{name: Path(name) for name in named}}
        self._loaded: dict[str | None, Version] = {}
        self._seen: dict[str | None, Version] = {}
        #: Why a file that is there now is not the one being served.
        self.refusals: dict[str | None, str] = {}

    def load_all(self) -> tuple[Model, dict[str, Model]]:
        """The main model, and the arms' by path."""
        return self._load(None), {name: self._load(name) for name in self._paths if name}

    async def refresh(self, engine: Engine) -> None:
        """Swap in each file that was replaced. Requests go on meanwhile, on the old model."""
        for name, path in self._paths.items():
            version, before = _version(path), self._seen.get(name)
            self._seen[name] = version
            if version == self._loaded[name] or version != before:  # it may be half copied
                continue
            try:
                model = await asyncio.to_thread(self._load, name)
                engine.contenders |= {
                    arm: await stocked(engine, model, policy)
                    for arm, policy in self._settings.policies(name).items()
                }
            except Exception as error:  # whatever is wrong with it, the old one works
                self.refusals[name] = "A replaced model file was refused; the old model goes on."
                engine.tally.counts["model_reloads", "refused"] += 1
                notices.warning(f"Keeping the old model. {error}")
            else:
                self.refusals.pop(name, None)
                engine.tally.counts["model_reloads", "loaded"] += 1
                notices.info(f"Now serving the new {path}.")

    def _load(self, name: str | None) -> Model:
        self._loaded[name] = _version(self._paths[name])
        model = load(self._paths[name])
        for policy in self._settings.policies(name).values():
            _rehearse(model, policy)
        return model


async def stocked(engine: Engine, model: Model, policy: Policy) -> Contender:
    """A model that already has today's offers, which for a large book is too slow for a request."""
    if model.recommender is None:
        return Contender(model, policy, None)
    book, now = engine.state.offers, engine.clock()
    changed, mark = book.changes(0, now)
    offers = []
    for count, item_id in enumerate(sorted(changed), 1):
        if offer := book.best_offer(
            item_id, None, now, policy, model.recommender.shelf.suppliers_of
        ):
            offers.append(offer)
        if count % SLICE == 0:
            await asyncio.sleep(0)
    view = await asyncio.to_thread(_with_offers, model.recommender, offers)
    return Contender(model, policy, Storefront(view, book, policy, mark))


def _with_offers(recommender: Recommender, offers: list[Offer]) -> Recommender:
    view = recommender.with_offers(offers) if offers else recommender
    view.shortlist(None)
    return view


def _version(path: Path) -> Version:
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_ino, status.st_mtime_ns, status.st_size


def _rehearse(model: Model, policy: Policy) -> None:
    """Answer one request of each kind, which compiles the kernels and builds the look-up tables."""
    now = datetime.now(UTC)
    ranker, recommender = model.ranker, model.recommender
    events = [Event(action="click", session_id="-", item_id="a", price=1.0, timestamp=now)]
    if recommender is not None:
        wish = RecommendRequest(user_id="-", explain=True)
        best = recommend_list(recommender, wish, [], policy, ranker.examination, 0, now.date())
        events += [
            Event(action="book", user_id="-", item_id=item.item_id, timestamp=now)
            for item in best.candidates[:2]
        ]
        recommend_list(recommender, wish, events, policy, ranker.examination, 0, now.date())
        recommender.budgets(["-"], events)
        recommender.booking("-")
    history = b"".join(map(pack_event, events))
    items = [Item(item_id="a", price=1.0), Item(item_id="b", price=2.0)]
    request = RankRequest(session_id="-", user_id="-", items=items, explain=True)
    rank_list(ranker, recommender, request, history, None, policy, 0, now, model.listed)
    ranker.session_budget("-", history, recommender)
