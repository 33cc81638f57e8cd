"""The recommender: one interface, in text ids, to every model that learns from bookings."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import islice
from typing import NamedTuple

import msgspec
import numpy as np
import polars as pl
from numpy.typing import ArrayLike

from tripfit.budget.prior import INTERVAL_COLUMNS, Prior
from tripfit.data.arrays import Doubles, Ints, Stored, require, require_indices
from tripfit.data.messages import Event, Offer
from tripfit.data.tables import Dataset
from tripfit.data.vocabulary import UNKNOWN
from tripfit.errors import DataError, SettingsError
from tripfit.kernels.threads import parallel_stream, spans, thread_count
from tripfit.progress import notices, task
from tripfit.recommender import als
from tripfit.recommender.auto.model import Auto
from tripfit.recommender.auto.signals import FitAls
from tripfit.recommender.candidates import Filters, Terms, Wishes, granted, select, why_nothing
from tripfit.recommender.history import with_events
from tripfit.recommender.ledger import Ledger
from tripfit.recommender.links import offsets_of
from tripfit.recommender.listing import Listing, described
from tripfit.recommender.output import Shortlist, as_frame, as_shortlist
from tripfit.recommender.paper import Paper
from tripfit.recommender.popular import Popular
from tripfit.recommender.reasons import Demand
from tripfit.recommender.scorer import Asking, Judgement, Listed, Scene, Scorer
from tripfit.recommender.shelf import PRICE, Shelf
from tripfit.recommender.showcase import Showcase
from tripfit.recommender.similar import likeness
from tripfit.recommender.spread import Spread
from tripfit.recommender.training import learn
from tripfit.settings import TrainSettings

#: A piece of a batch has at most so many travellers and output rows.
PIECE_TRAVELLERS, PIECE_ROWS = 1024, 32_768
PIECES_A_THREAD = 8
NO_FILTERS = Filters()


class Inquiry(NamedTuple):
    """One visitor who wants a list."""

    user_id: str | None
    events: Sequence[Event]
    filters: Filters


class Recommender(Stored, kw_only=True):
    """Lists, scores and budgets for any traveller. No method changes it; ``with_…`` make views.

    ``events`` are a visitor's clicks and views, and any bookings and cancellations since training.
    """

    shelf: Shelf
    ledger: Ledger
    prior: Prior
    demand: Demand
    scorer: Auto | Popular | Paper

    def __post_init__(self) -> None:
        size = len(self.shelf.listing)
        require(len(self.scorer) == len(self.demand.total) == size, "a model of these products")
        self.scorer.check(self._scene, len(self.ledger.users))
        require_indices(self.ledger.extremes, size, "booked products", start=UNKNOWN)

    @classmethod
    def fit(cls, dataset: Dataset, settings: TrainSettings) -> Recommender:
        """Learn the model that ``settings`` names from the bookings and the catalogue."""
        if dataset.bookings is None or dataset.bookings.is_empty():
            raise DataError("There are no bookings to learn recommendations from. Give --bookings.")
        shelf = Shelf.of(Listing.of(dataset.catalog, described(dataset.bookings)))
        return cls.fit_ledger(shelf, Ledger.of(dataset.bookings, shelf), settings)

    @classmethod
    def fit_ledger(
        cls, shelf: Shelf, ledger: Ledger, settings: TrainSettings, fit_als: FitAls = als.fit
    ) -> Recommender:
        """As ``fit``, for a cluster, whose workers make the ledger and solve ALS."""
        prior, demand, scorer = learn(shelf, ledger, settings, fit_als)
        return cls(shelf=shelf, ledger=ledger, prior=prior, demand=demand, scorer=scorer)

    def __repr__(self) -> str:
        return f"<Recommender: {len(self.user_ids):,} travellers, {len(self.scorer):,} products>"

    @property
    def user_ids(self) -> pl.Series:
        """Every traveller who has booked."""
        return self.ledger.users.ids.alias("user_id")

    @property
    def catalog(self) -> pl.DataFrame:
        """The rows that are listed, on today's terms."""
        prices = pl.Series(self.shelf.money[PRICE], nan_to_null=True)
        table = self.shelf.listing.table.with_columns(price=prices, available=self.shelf.available)
        return table.filter("listed").drop("product", "listed")

    def recommend(
        self,
        queries: pl.DataFrame | None = None,
        k: int = 10,
        filters: Filters = NO_FILTERS,
        *,
        events: Sequence[Event] = (),
        reasons: bool = True,
        spread: Spread | None = None,
    ) -> Iterator[pl.DataFrame]:
        """The best ``k`` items for each query, or for everyone, in frames of whole lists.

        A query has a ``user_id`` and may have its own ``destination``, ``max_price`` and
        ``max_days``, which narrow the ``filters``. Ties go to the item whose id sorts first.
        A list that cannot fill the ``spread`` gets other suppliers' best items too, beyond ``k``.
        """
        _require_length(k)
        queries = self.user_ids.to_frame() if queries is None else queries
        ids, listing = queries["user_id"].cast(pl.String), self.shelf.listing
        users, wishes = self.ledger.users.encode(ids), Wishes.of_queries(queries, filters, listing)
        showcase = self._showcase

        def answer(span: tuple[int, int]) -> tuple[pl.DataFrame, int]:
            piece = slice(*span)
            asking = self._asking(
                some := users[piece], [events] * len(some), filters.include_booked
            )
            picks = showcase.pick(asking, wishes.take(piece), filters, k, reasons, spread)
            frame = as_frame(picks, self.shelf, self.demand, ids[piece], asking.strangers, reasons)
            return frame, int(np.count_nonzero(picks.ranks == 1))

        size = max(min(PIECE_TRAVELLERS, PIECE_ROWS // min(k, len(listing))), 1)
        pieces, answered = spans(len(ids), size) or [(0, 0)], 0
        with task("Recommending", len(ids)) as advance:
            together = PIECES_A_THREAD * thread_count()
            answers = parallel_stream(answer, pieces, ahead=together)
            for first, stop in spans(len(pieces), together):
                frames, counts = zip(*islice(answers, stop - first), strict=True)
                answered += sum(counts)
                advance(pieces[stop - 1][1] - pieces[first][0])
                yield pl.concat(frames)
        if answered < len(ids):
            cause = why_nothing(self.shelf, filters)
            notices.warning(
                f"{len(ids) - answered:,} of {len(ids):,} travellers got no list: %s", cause
            )

    def shortlist(
        self,
        user_id: str | None,
        events: Sequence[Event] = (),
        k: int = 10,
        filters: Filters = NO_FILTERS,
        explain: bool = False,
    ) -> Shortlist:
        """What ``recommend`` gives one traveller, without the cost of a table."""
        return self.shortlists([Inquiry(user_id, events, filters)], k, explain)[0]

    def shortlists(
        self, inquiries: Sequence[Inquiry], k: int, explain: bool, spread: Spread | None = None
    ) -> list[Shortlist]:
        """Each one's ``shortlist``. Their filters may differ only in what ``Wishes`` holds."""
        _require_length(k)
        user_ids, events, filters = zip(*inquiries, strict=True)
        asking = self._asking(self._numbers(user_ids), events, filters[0].include_booked)
        wishes = Wishes.of(filters, self.shelf.listing)
        picks = self._showcase.pick(asking, wishes, filters[0], k, explain, spread)
        names = self.scorer.term_names if explain else None
        lists = zip(picks.by_traveller(len(inquiries)), asking.strangers.tolist(), strict=True)
        return [as_shortlist(own, self.shelf, self.demand, new, names) for own, new in lists]

    def score(
        self,
        user_id: str | None,
        events: Sequence[Event],
        item_ids: Sequence[str],
        prices: ArrayLike | None = None,
        days: ArrayLike | None = None,
    ) -> Doubles:
        """Scores for any items, booked or unknown. A NaN price or length is the catalogue's."""
        listed = self._listed(item_ids, NO_FILTERS, prices, days)
        return np.asarray(self._judge(user_id, events, listed, repeats=True).scores[0])

    def explain(
        self,
        user_id: str | None,
        item_ids: Sequence[str],
        events: Sequence[Event] = (),
        filters: Filters = NO_FILTERS,
    ) -> pl.DataFrame:
        """``item_id``, the ``score`` that ``recommend`` gives it, and terms that add up to that."""
        listed = self._listed(item_ids, filters)
        judged = self._judge(user_id, events, listed, filters.include_booked)
        terms = dict(zip(self.scorer.term_names, judged.terms[:, 0].astype(float), strict=True))
        ids = pl.Series(item_ids, dtype=pl.String)
        return pl.DataFrame({"item_id": ids, "score": judged.scores[0], **terms})

    def similar(
        self, item_id: str, k: int = 10, filters: Filters = NO_FILTERS, cheaper: bool = False
    ) -> pl.DataFrame:
        """The ``k`` items most like one; with ``cheaper``, among those that cost less than it."""
        _require_length(k)
        listing, listed = self.shelf.listing, self._listed([item_id], filters)
        product, price = int(listed.products[0, 0]), listed.prices[0, 0]
        if product == UNKNOWN:
            raise DataError(f"There is no item {item_id!r}. Add it to the catalogue first.")
        wishes = Wishes.of([filters], listing)
        stock = select(self.shelf, Terms.of(filters, float(wishes.max_days[0])))
        alike = likeness(product, self._scene, stock, self.scorer.embedding, self.demand.total)
        eligible = granted(stock, wishes) & ((stock.prices < price) | (not cheaper))
        eligible[product] = False
        best = np.flatnonzero(eligible)[np.argsort(-alike[eligible], kind="stable")[:k]]
        rows = stock.rows[best]
        prices = pl.Series(self.shelf.money[PRICE, rows], nan_to_null=True)
        found = listing.table[rows].with_columns(score=alike[best], price=prices)
        columns = ("item_id", "score", "name", "destination", "price", "days", "start_date")
        return found.select(pl.int_range(1, pl.len() + 1).alias("rank"), *columns)

    def budgets(
        self, user_ids: Sequence[str] | pl.Series | None = None, events: Sequence[Event] = ()
    ) -> pl.DataFrame:
        """``user_id``, ``n_bookings`` and an 80% interval for the next booking's price and days."""
        ids = self.user_ids if user_ids is None else pl.Series("user_id", user_ids, pl.String)
        users = self._numbers([ids[0]]) if len(ids) == 1 else self.ledger.users.encode(ids)
        asking = self._asking(users, [events] * len(ids), repeats=False)
        histories, intervals = asking.histories, self.prior.intervals(asking.evidence)
        columns = dict(zip(INTERVAL_COLUMNS, intervals.T, strict=True))
        counts = np.diff(offsets_of(histories.intents == 1)[histories.offsets])
        return pl.DataFrame({"user_id": ids, "n_bookings": counts, **columns}, nan_to_null=True)

    def booking(self, booking_id: str) -> tuple[str, str] | None:
        """The ``user_id`` and ``item_id`` of a booking that the model has."""
        if (found := self.ledger.find(booking_id)) is None:
            return None
        return self.user_ids[found[0]], self.shelf.listing.leads["item_id"][found[1]]

    def with_bookings(self, bookings: pl.DataFrame) -> Recommender:
        """With these bookings in their travellers' histories, and the cancelled ones gone."""
        return msgspec.structs.replace(self, ledger=self.ledger.with_bookings(bookings, self.shelf))

    def with_catalog(self, catalog: pl.DataFrame) -> Recommender:
        """With today's catalogue: its prices, its new items, and none that it lacks."""
        return self._with_shelf(Shelf.of(self.shelf.listing.revised(catalog), self.shelf.content))

    def with_offers(self, offers: Sequence[Offer]) -> Recommender:
        """With items re-priced, sold out or added. See ``Shelf.with_offers``."""
        return self._with_shelf(self.shelf.with_offers(offers))

    def _with_shelf(self, shelf: Shelf) -> Recommender:
        listing = shelf.listing
        if listing is not self.shelf.listing:
            demand, scorer = self.demand.grown(len(listing)), self.scorer.grown(listing)
            return msgspec.structs.replace(self, shelf=shelf, demand=demand, scorer=scorer)
        view = msgspec.structs.replace(self, shelf=shelf)
        view._showcase = self._showcase.restocked(shelf)
        return view

    @cached_property
    def _scene(self) -> Scene:
        return Scene(self.shelf.listing, self.shelf.content, self.prior)

    @cached_property
    def _showcase(self) -> Showcase:
        standings = self.demand.standings(self.shelf.listing.places[:-1])
        return Showcase(self.shelf, self._scene, self.scorer, standings)

    def _numbers(self, user_ids: Sequence[str | None]) -> Ints:
        """For a few travellers, where ``encode`` would cost more than their lists."""
        known = self.ledger.users.row_of
        numbers = [UNKNOWN if id_ is None else known.get(id_, UNKNOWN) for id_ in user_ids]
        return np.array(numbers, np.int32)

    def _asking(self, users: Ints, events: Sequence[Sequence[Event]], repeats: bool) -> Asking:
        """``events`` has each traveller's own."""
        histories = self.ledger.take(users)
        if any(events):
            histories = with_events(histories, events, self.shelf)
        return Asking(histories, histories.evidence(self.prior, self.shelf.listing), repeats)

    def _listed(
        self,
        item_ids: Sequence[str],
        filters: Filters,
        prices: ArrayLike | None = None,
        days: ArrayLike | None = None,
    ) -> Listed:
        listing, stock = self.shelf.listing, self._showcase.stock(Terms.of(filters))
        rows = np.array([[listing.row_of.get(id_, UNKNOWN) for id_ in item_ids]], np.int32)
        products = listing.products_at(rows)
        costs = []
        for given, usual in ((prices, stock.prices), (days, stock.days)):
            own = np.asarray(given, np.float32)  # None becomes NaN
            costs.append(np.where(np.isnan(own) & (rows >= 0), usual[products], own))
        return Listed(products, *costs)

    def _judge(
        self, user_id: str | None, events: Sequence[Event], listed: Listed, repeats: bool
    ) -> Judgement:
        scorer: Scorer = self.scorer
        asking = self._asking(self._numbers([user_id]), [events], repeats)
        return scorer.judge(scorer.profile(self._scene, asking), self._scene, listed)


def _require_length(k: int) -> None:
    if k < 1:
        raise SettingsError(f"k is {k}. Ask for a list of at least 1 item.")
