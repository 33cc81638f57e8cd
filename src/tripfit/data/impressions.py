"""Plain tables of impressions and actions, and the canonical search log that they make."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from tripfit.data.arrays import Longs
from tripfit.data.cells import Cells
from tripfit.data.columns import SINGLE_IMPRESSION_TABLE
from tripfit.data.journal import counted
from tripfit.data.limits import MAX_LIST_LENGTH, require_modest_lists
from tripfit.data.outcomes import with_outcomes, without_outcome_columns
from tripfit.data.sheets import Sheet
from tripfit.data.tables import IMPRESSIONS, LISTS, WHEN, Searches, attributes, conform
from tripfit.errors import DataError
from tripfit.progress import notices

#: A row per item shown, with the columns of its list beside it.
SHOWN = pl.Schema(
    {**LISTS, **IMPRESSIONS, "position": pl.Float64(), "input_position": pl.Float64()}
)
_ORDER = ("input_position", "position")
_OFFER = ("price", "margin", "bid", "available")
_PAIR = ("#list", "item_id")
_AVAILABLE = pl.col("available").fill_null(True)

#: Given rows in the caller's order and the columns that name an item of a list, one row of each.
type Choice = Callable[[pl.DataFrame, Sequence[str]], pl.DataFrame]


def read_shown(sheet: Sheet) -> pl.DataFrame:
    """A table of impressions, as ``SHOWN``."""
    cells = Cells.of(sheet, keys=[name for name in sheet.layout.needs if name != "propensity"])
    known = pl.Schema({name: SHOWN[name] for name in SHOWN if name in sheet.layout.columns})
    own = [name for name in sheet.attributes if name not in SHOWN]
    shown = cells.typed(known).with_columns(cells.attributes(own))
    if "position" in shown.columns and not (
        "input_position" in shown.columns and shown["input_position"].count()
    ):
        shown = shown.with_columns(input_position="position")
    return _each_its_own_list(shown) if sheet.layout == SINGLE_IMPRESSION_TABLE else shown


def assemble(shown: pl.DataFrame, actions: pl.DataFrame, choose: Choice | None = None) -> Searches:
    """The canonical log of ``SHOWN`` rows and ``ACTIONS``, which may come in any order.

    Of an item's several rows in one list, ``choose`` picks the offer. Without it, the row that was
    shown highest stands for the item.
    """
    shown = shown.with_columns(
        pl.lit(None, SHOWN[name]).alias(name)
        for name in (*WHEN, *_ORDER, "session_id", "user_id", "clicked", "booked")
        if name not in shown.columns
    )
    lists, shown = _grouped(shown, choose)
    lists = conform(lists, LISTS).with_columns(
        session_id=pl.coalesce("session_id", "list " + pl.col("list_id"))
    )
    log = with_outcomes(Searches(lists, _ranked(shown, lists), actions))
    return _with_search_attributes(without_outcome_columns(log))


def only_available(log: Searches) -> Searches:
    """The log with its lists closed up over the rows that are not available. Every action stays."""
    kept = log.impressions.select(_AVAILABLE).to_series().to_numpy()
    if kept.all():
        return log
    owners = log.list_rows[kept]
    lengths = pl.Series("length", np.bincount(owners, minlength=log.lists.height), pl.Int32)
    shortened = pl.lit((lengths < log.lists["length"]).gather(owners))
    impressions = log.impressions.filter(kept).with_columns(
        pl.when(shortened)
        .then(pl.col(name).rank("ordinal").over("list_id").cast(pl.Int32))
        .otherwise(name)
        .alias(name)
        for name in _ORDER
    )
    lists = log.lists.with_columns(lengths).filter(lengths > 0)
    return replace(log, lists=lists, impressions=impressions)


def _each_its_own_list(shown: pl.DataFrame) -> pl.DataFrame:
    """Name each row by its content, so that neither its order nor its file matters."""
    digest = shown.select(sorted(shown.columns)).hash_rows().alias("#digest")
    copy = pl.int_range(pl.len()).over("#digest")
    return (
        shown.with_columns(digest)
        .with_columns(list_id=pl.format("{}-{}", "#digest", copy))
        .drop("#digest")
    )


def _grouped(shown: pl.DataFrame, choose: Choice | None) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The lists in time order, and the impressions in theirs, with ``#list`` to tie them."""
    owners, firsts = _list_of_each(shown["list_id"])
    require_modest_lists(shown["list_id"].gather(firsts), pl.Series(np.bincount(owners)))
    shared = [name for name in LISTS if name in shown.columns and name != "list_id"]
    lists = pl.DataFrame(
        [shown["list_id"].gather(firsts), *(_of_list(shown, n, owners, firsts) for n in shared)]
    )
    in_time = lists.select(pl.arg_sort_by(*WHEN, "list_id")).to_series().to_numpy()
    numbers = pl.Series("#list", np.argsort(in_time).astype(np.int32)[owners])
    shown = _once_each(shown.drop(shared).with_columns(numbers), choose)
    order = _order_within_lists(shown, "input_position")
    lengths = np.bincount(shown["#list"].to_numpy(), minlength=lists.height)
    if (np.diff(order) < 0).any():
        shown = shown[order]
    return lists[in_time].with_columns(length=lengths), shown


def _list_of_each(list_ids: pl.Series) -> tuple[Longs, Longs]:
    """A number for each row's list, and a row of each list. Most logs come in runs of one list."""
    runs = list_ids.rle().struct.unnest()
    lengths = runs["len"].to_numpy().astype(np.int64)
    numbers = runs["value"].rank("dense").to_numpy().astype(np.int64) - 1
    firsts = np.empty(numbers.max(initial=-1) + 1, dtype=np.int64)
    firsts[numbers] = np.cumsum(lengths) - lengths
    return np.repeat(numbers, lengths), firsts


def _of_list(shown: pl.DataFrame, name: str, owners: Longs, firsts: Longs) -> pl.Series:
    """Each list's value of a column that should not vary within one. If it does, the least."""
    values = shown[name].gather(firsts)
    if values.gather(owners).equals(shown[name]):
        return values
    ends = (
        shown.select("list_id", name)
        .group_by("list_id")
        .agg(least=pl.min(name), most=pl.max(name))
        .sort("list_id")
    )
    mixed = ends.filter(pl.col("least") != pl.col("most"))
    if name in ("session_id", "user_id") and mixed.height:
        list_id, one, other = mixed.row(0)
        raise DataError(
            f"The list {list_id!r} has rows of {name} {one!r} and of {other!r}. Give every "
            "list shown its own list_id, across all sessions and files."
        )
    return ends["least"].alias(name)


def _order_within_lists(shown: pl.DataFrame, position: str) -> Longs:
    """The rows by list, then position, then item id. Comparing ids is slow, and seldom needed."""
    places = shown[position].to_numpy()
    if (np.isfinite(places) & (places == np.floor(places)) & (places < 2**32)).all():
        keys = shown["#list"].to_numpy().astype(np.int64) << 32 | places.astype(np.int64)
        order = np.argsort(keys, kind="stable")
        if np.diff(keys[order]).all():
            return order
    by = pl.arg_sort_by("#list", position, "item_id", nulls_last=True)
    return shown.select(by.cast(pl.Int64)).to_series().to_numpy()


def _once_each(shown: pl.DataFrame, choose: Choice | None) -> pl.DataFrame:
    """An item that is twice in a list keeps its best position, and every click."""
    if shown.select(_PAIR).hash_rows().n_unique() == shown.height:
        return shown
    shown = shown.with_columns(pl.col("clicked", "booked").max().over(_PAIR))
    if choose is None:
        highest_first = shown.sort("position", pl.exclude("position"), nulls_last=True)
        once = highest_first.unique(_PAIR, keep="first")
    else:
        once = choose(_rivals(shown), _PAIR)
    if repeats := shown.height - once.height:
        notices.warning(f"Skipped {counted(repeats, 'impression')} repeating an item in its list.")
    return once


def _rivals(shown: pl.DataFrame) -> pl.DataFrame:
    """The offers to choose from, in the caller's order, each at the best place of its item.

    An item with no available row keeps those that it has, which may carry a click.
    """
    return (
        shown.with_columns(pl.lit(None, SHOWN[n]).alias(n) for n in _OFFER if n not in shown)
        .filter(_AVAILABLE | ~_AVAILABLE.any().over(_PAIR))
        .sort(*_ORDER, pl.exclude(_ORDER), nulls_last=True)
        .with_columns(pl.col(_ORDER).min().over(_PAIR))
    )


def _ranked(shown: pl.DataFrame, lists: pl.DataFrame) -> pl.DataFrame:
    """Turn positions into ranks from 1. Ties, which a page cannot have, go by item id."""
    lengths = lists["length"].to_numpy()
    starts = np.repeat(np.cumsum(lengths) - lengths, lengths)
    ranks = pl.Series(np.arange(shown.height) - starts + 1, dtype=pl.Int32)
    position = shown["position"]
    if "propensity" in shown.columns and shown["propensity"].count() and (lengths == 1).all():
        # A log of single impressions: each still says which slot of the page it filled.
        position = (position + int((position == 0).any())).clip(1, MAX_LIST_LENGTH)
    elif position.equals(shown["input_position"]):
        position = ranks
    elif position.count():
        position = ranks.clone().scatter(_order_within_lists(shown, "position"), ranks)
    return conform(
        shown.drop("#list").with_columns(
            position=pl.when(pl.col("position").is_not_null()).then(position),
            input_position=pl.when(pl.col("input_position").is_not_null()).then(ranks),
        ),
        IMPRESSIONS,
    )


def _with_search_attributes(log: Searches) -> Searches:
    """Move the attributes that never vary within a list from the impressions to the lists."""
    firsts, rows = log.offsets[:-1], log.list_rows
    of_lists = []
    for name in attributes(log.impressions, IMPRESSIONS):
        first = log.impressions[name].gather(firsts)
        if first.gather(rows).equals(log.impressions[name]):
            of_lists.append(first)
    return Searches(
        conform(log.lists.with_columns(of_lists), LISTS),
        log.impressions.drop(column.name for column in of_lists),
        log.actions,
    )
