"""The RecSys Challenge 2019's submission and ground truth. Their list ids are the log's."""

import polars as pl

from tripfit.data.cells import Cells
from tripfit.data.columns import GROUND_TRUTH, SUBMISSION, Layout
from tripfit.data.journal import Journal
from tripfit.data.sheets import open_sheets
from tripfit.data.sources import Source, parts
from tripfit.data.tables import ACTIONS, WHEN, Searches
from tripfit.data.trivago import LIST_ID
from tripfit.errors import DataError
from tripfit.settings import ReadSettings


def submission(searches: Searches, ranked: pl.DataFrame) -> pl.DataFrame:
    """A row per masked clickout, with its hotels in the order of ``ranked``'s ``rank``."""
    masked = searches.lists.filter(pl.col("clickout_step").is_not_null() & ~pl.col("labelled"))
    if masked.is_empty():
        raise DataError(
            "A challenge submission needs trivago's log, with clickouts whose reference is empty. "
            "This log has none: use --format table."
        )
    orders = (
        ranked.join(masked, on="list_id", how="semi")
        .group_by("list_id")
        .agg(item_recommendations=pl.col("item_id").sort_by("rank").str.join(" "))
    )
    return (
        masked.join(orders, on="list_id", how="left")
        .select(
            "user_id",
            "session_id",
            timestamp="clickout_timestamp",
            step="clickout_step",
            item_recommendations="item_recommendations",
        )
        .sort("user_id", "session_id", *WHEN)
    )


def read_submission(source: Source, settings: ReadSettings | None = None) -> pl.DataFrame:
    """``list_id``, ``rank`` and ``item_id``."""
    rows = _by_clickout(source, SUBMISSION, "item_recommendations", settings)
    items = pl.col("item_id").str.extract_all(r"\S+").list.unique(maintain_order=True)
    return (
        rows.with_columns(items)
        .select(
            "list_id", rank=pl.int_ranges(1, pl.col("item_id").list.len() + 1), item_id="item_id"
        )
        .explode("rank", "item_id")
    )


def read_ground_truth(source: Source, settings: ReadSettings | None = None) -> pl.DataFrame:
    """``list_id``, and the ``item_id`` that was clicked."""
    return _by_clickout(source, GROUND_TRUTH, "reference", settings)


def with_answers(searches: Searches, truth: pl.DataFrame) -> Searches:
    """Label the masked lists, to measure a ranking. The clicks do not become history."""
    answered = pl.col("list_id").is_in(truth["list_id"].implode())
    answer = pl.col("list_id").replace_strict(truth["list_id"], truth["item_id"], default=None)
    return Searches(
        searches.lists.with_columns(pl.col("labelled", "settled") | answered),
        searches.impressions.with_columns(pl.col("clicked") | answer.eq_missing(pl.col("item_id"))),
        searches.actions,
    )


def _by_clickout(
    source: Source, layout: Layout, column: str, settings: ReadSettings | None
) -> pl.DataFrame:
    key = {name: ACTIONS[name] for name in ("session_id", *WHEN)}
    schema = pl.Schema({**key, column: pl.String()})
    with open_sheets(parts(source), [layout], Journal(settings or ReadSettings())) as sheets:
        rows = pl.concat(Cells.of(sheet, list(schema)).typed(schema) for sheet in sheets)
    rows = rows.select(list_id=LIST_ID, item_id=column).unique().sort("list_id")
    twice = rows.filter(pl.col("list_id").is_duplicated())
    if twice.height:
        raise DataError(
            f"{sheets[0].note.name} has two answers for the clickout {twice['list_id'][0]} "
            "(session:timestamp:step). Keep one."
        )
    return rows
