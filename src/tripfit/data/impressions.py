"""Plain tables of impressions and actions, and the canonical search log that they make."""

import numpy as np
import polars as pl

from tripfit.data.cells import Cells
from tripfit.data.columns import SINGLE_IMPRESSION_TABLE
from tripfit.data.journal import counted
from tripfit.data.limits import require_modest_lists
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


def assemble(shown: pl.DataFrame, actions: pl.DataFrame) -> Searches:
    """The canonical log of ``SHOWN`` rows and ``ACTIONS``, which may come in any order."""
    shown = shown.with_columns(
        pl.lit(None, SHOWN[name]).alias(name)
        for name in (*WHEN, *_ORDER, "session_id", "user_id", "clicked", "booked")
        if name not in shown.columns
    )
    lists, shown = _grouped(shown)
    lists = conform(lists, LISTS).with_columns(
        session_id=pl.coalesce("session_id", "list " + pl.col("list_id"))
    )
    log = with_outcomes(Searches(lists, _ranked(shown, lists), actions))
    return _with_search_attributes(without_outcome_columns(log))


def _each_its_own_list(shown: pl.DataFrame) -> pl.DataFrame:
    """Name each row by its content, so that neither its order nor its file matters."""
    digest = shown.select(sorted(shown.columns)).hash_rows().alias("#digest")
    copy = pl.int_range(pl.len()).over("#digest")
    return (
        shown.with_columns(digest)
        .with_columns(list_id=pl.format("{}-{}", "#digest", copy))
        .drop("#digest")
    )


def _grouped(shown: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The lists in time order, and the impressions in theirs, with ``#list`` to tie them."""
    # Of a column that should be the same throughout a list, the least is taken.
    shared = [name for name in LISTS if name in shown.columns and name != "list_id"]
    lists = (
        shown.lazy()
        .group_by("list_id")
        .agg(
            *map(pl.min, shared),
            length=pl.len(),
            **{f"#last {name}": pl.max(name) for name in ("session_id", "user_id")},
        )
        .sort(*WHEN, "list_id")
        .collect()
    )
    require_modest_lists(lists["list_id"], lists["length"])
    _require_one_visitor(lists)
    numbers = lists.select("list_id").with_row_index("#list")
    shown = shown.drop(shared).join(numbers, on="list_id", maintain_order="left")
    shown = _once_each(shown)
    keys = shown.select("#list", "input_position", "item_id")
    order = keys.select(pl.arg_sort_by(keys.columns, nulls_last=True)).to_series()
    lengths = np.bincount(shown["#list"].to_numpy(), minlength=lists.height)
    return lists.drop("^#last.*$").with_columns(length=lengths), shown[order]


def _require_one_visitor(lists: pl.DataFrame) -> None:
    for name in ("session_id", "user_id"):
        mixed = lists.filter(pl.col(name) != pl.col(f"#last {name}"))
        if mixed.height:
            list_id, one, other = mixed.select("list_id", name, f"#last {name}").row(0)
            raise DataError(
                f"The list {list_id!r} has rows of {name} {one!r} and of {other!r}. Give every "
                "list shown its own list_id, across all sessions and files."
            )


def _once_each(shown: pl.DataFrame) -> pl.DataFrame:
    """An item that is twice in a list keeps its best position, and every click."""
    pair = ["#list", "item_id"]
    if shown.select(pair).hash_rows().n_unique() == shown.height:
        return shown
    once = (
        shown.with_columns(pl.col("clicked", "booked").max().over(pair))
        .sort("position", pl.exclude("position"), nulls_last=True)
        .unique(pair, keep="first")
    )
    if repeats := shown.height - once.height:
        notices.warning(f"Skipped {counted(repeats, 'impression')} repeating an item in its list.")
    return once


def _ranked(shown: pl.DataFrame, lists: pl.DataFrame) -> pl.DataFrame:
    """Turn positions into ranks from 1. Ties, which a page cannot have, go by item id."""
    lengths = lists["length"].to_numpy()
    starts = np.repeat(np.cumsum(lengths) - lengths, lengths)
    ranks = pl.Series(np.arange(shown.height) - starts + 1, dtype=pl.Int32)
    position = shown["position"]
    if position.count() and (lengths == 1).all():
        # A log of single impressions: each still says which slot of the page it filled.
        position = position + int((position == 0).any())
    elif position.equals(shown["input_position"]):
        position = ranks
    elif position.count():
        by_position = shown.select(pl.arg_sort_by("#list", "position", "item_id", nulls_last=True))
        position = ranks.clone().scatter(by_position.to_series(), ranks)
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
