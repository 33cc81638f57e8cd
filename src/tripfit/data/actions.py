"""The plain table of what visitors did."""

from typing import get_args

import polars as pl

from tripfit.data.cells import Cells
from tripfit.data.journal import counted
from tripfit.data.messages import Action
from tripfit.data.sheets import Sheet
from tripfit.data.tables import ACTIONS, WHEN, conform, stack
from tripfit.errors import DataError
from tripfit.progress import notices

_KNOWN: tuple[str, ...] = get_args(Action)


def distinct_actions(tables: list[pl.DataFrame]) -> pl.DataFrame:
    """Join tables from ``action_rows``. Rows that share an ``event_id`` count once."""
    actions = stack([pl.DataFrame(schema=ACTIONS), *tables])
    if "event_id" in actions.columns:
        event = pl.col("event_id")
        once = actions.sort(*WHEN, pl.exclude(WHEN)).filter(
            event.is_null() | event.is_first_distinct()
        )
        if repeats := actions.height - once.height:
            notices.warning(f"Skipped {counted(repeats, 'action')} repeating an event_id.")
        actions = once.drop("event_id")
    return conform(actions, ACTIONS)


def in_time_order(actions: pl.DataFrame) -> pl.DataFrame:
    """Sort actions. Ties go by content, so that the order of the rows cannot matter."""
    return actions.sort(*WHEN, pl.exclude(WHEN))


def action_rows(sheet: Sheet) -> pl.DataFrame:
    """The sheet's actions, with their ``event_id`` if they have one."""
    if not sheet.indices.keys() & set(WHEN):
        raise DataError(
            f"{sheet.note.name} has no column timestamp, which actions must have. "
            'Name it with --column timestamp="ITS HEADER".'
        )
    cells = Cells.of(sheet, ["action"], sheet.layout.columns)
    rows = cells.typed(pl.Schema({**ACTIONS, "event_id": pl.String()})).hstack(cells.origins())
    rows = rows.with_columns(pl.col("action").str.to_lowercase())
    strange = ~pl.col("action").is_in(_KNOWN)
    if examples := rows.filter(strange)["action"].unique().sort().head(3).to_list():
        why = f"whose action ({', '.join(map(repr, examples))}) is none of {', '.join(_KNOWN)}"
        rows = sheet.skip(rows, strange, why)
    for names in (("session_id", "user_id", "list_id"), WHEN):
        present = [name for name in names if name in rows.columns]
        lacking = pl.all_horizontal(pl.col(present).is_null())
        rows = sheet.skip(rows, lacking, f"without {' or '.join(present)}")
    return rows.drop(cells.origins().columns)
