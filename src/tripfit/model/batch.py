"""Many lists from end to end: scores, then the policy. ``live`` does the same for one."""

from collections.abc import Iterator, Sequence

import polars as pl

from tripfit.data.arrays import Floats
from tripfit.data.impressions import only_available
from tripfit.data.journal import counted
from tripfit.data.messages import Event
from tripfit.data.tables import IMPRESSIONS, Searches
from tripfit.market.listed import NOTHING_LISTED, ListedTerms
from tripfit.market.policy import Policy
from tripfit.market.shortlist import shortlist_size, shortlist_spread
from tripfit.market.table import arrange_table, notice_idle_settings
from tripfit.progress import notices
from tripfit.ranker.ranker import Ranker
from tripfit.recommender.candidates import Filters
from tripfit.recommender.recommender import Recommender

RECOMMENDED = ("user_id", "rank", "item_id", "score")
DESCRIPTIVE = ("name", "destination", "price", "days", "start_date")
RANKED = ("list_id", "rank", "item_id", "score")


def recommendations(
    recommender: Recommender,
    queries: pl.DataFrame | None,
    k: int,
    filters: Filters,
    events: Sequence[Event],
    policy: Policy,
    examination: Floats,
    seed: int,
) -> Iterator[pl.DataFrame]:
    """Each query's list, in frames of whole lists."""
    catalog = recommender.catalog
    notice_idle_settings(policy, catalog)
    if (filters.depart_from or filters.depart_to) and not catalog["start_date"].count():
        notices.warning("No item has a start_date, so the limits on departure leave nothing out.")
    columns = [*RECOMMENDED, *described(catalog), "reason", "fallback", *_drawn(policy)]
    # One traveller may ask twice, with other wishes.
    asking = (pl.col("rank") == 1).cum_sum().over("user_id")
    size, spread = shortlist_size(policy, k), shortlist_spread(policy, k)
    for frame in recommender.recommend(queries, size, filters, events=events, spread=spread):
        if not policy.is_plain:
            lists = frame.with_columns(list_id=pl.format("{} {}", asking, "user_id"))
            frame = arrange_table(policy, lists, "list_id", examination, seed, k)
        yield frame.select(columns)


def described(catalog: pl.DataFrame) -> list[str]:
    """The columns that tell a reader something of this catalogue's items."""
    return [name for name in DESCRIPTIVE if catalog[name].null_count() < catalog.height]


def rankings(
    ranker: Ranker,
    recommender: Recommender | None,
    searches: Searches,
    policy: Policy,
    seed: int,
    listed: ListedTerms = NOTHING_LISTED,
    *,
    with_offers: bool = False,
) -> pl.DataFrame:
    """Every list of a log in its new order, each from what came before it.

    ``with_offers`` adds each row's own ``price`` and ``supplier_id``.
    """
    if sold_out := searches.impressions["available"].not_().sum():
        notices.warning(f"Left out {counted(int(sold_out), 'row')} marked as not available.")
    # Before scoring, as for a live list: an item is judged against the others in its list.
    searches = only_available(searches)
    scored = scored_impressions(ranker, recommender, searches)
    scored = scored.with_columns(own_supplier="supplier_id")
    if not policy.is_plain:
        scored = listed.complete(scored)
    notice_idle_settings(policy, scored)
    sorted_by_visitor = searches.lists["sort"].is_not_null().gather(searches.list_rows)
    lists = scored.with_columns(keep_order=sorted_by_visitor)
    if sorted_by_visitor.any():
        kept = counted(searches.lists["sort"].count(), "list")
        notices.warning(f"Kept the order of {kept} with a value in `sort`, as sorted by a visitor.")
        # The order that a visitor chose is the one that they were shown.
        chosen = pl.when("keep_order").then("position")
        lists = lists.sort(pl.lit(searches.list_rows), chosen, nulls_last=True, maintain_order=True)
    arranged = arrange_table(policy, lists, "list_id", ranker.examination, seed)
    offer = [pl.col("price"), pl.col("own_supplier").alias("supplier_id")] if with_offers else []
    return arranged.select(*RANKED, *offer, *_drawn(policy))


def scored_impressions(
    ranker: Ranker, recommender: Recommender | None, searches: Searches
) -> pl.DataFrame:
    """A log's impressions with their scores, and without the user's own attributes."""
    scores = ranker.score_searches(searches, recommender)
    return searches.impressions.select(*IMPRESSIONS).hstack(scores)


def _drawn(policy: Policy) -> list[str]:
    return ["propensity"] if policy.exploration else []
