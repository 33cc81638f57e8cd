"""Search logs of every layout, recognised by their columns and joined into one."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import polars as pl

from tripfit.data import columns
from tripfit.data.actions import action_rows, distinct_actions, in_time_order
from tripfit.data.expedia import read_expedia
from tripfit.data.grid import damage_as_error
from tripfit.data.impressions import Choice, assemble, read_shown
from tripfit.data.journal import Journal, TableNote
from tripfit.data.log_reader import ServiceLog, is_service_log, read_service_log
from tripfit.data.sheets import Sheet, open_sheets
from tripfit.data.sources import Source, parts
from tripfit.data.tables import IMPRESSIONS, LISTS, WHEN, Searches, attributes, conform, stack
from tripfit.data.trivago import read_trivago
from tripfit.errors import DataError
from tripfit.settings import ReadSettings

_TRIVAGO = (columns.TRIVAGO_LOG, columns.GROUND_TRUTH)
_SHOWN = (columns.EXPEDIA_LOG, columns.IMPRESSION_TABLE, columns.SINGLE_IMPRESSION_TABLE)
#: In order of precedence: a table of actions may have all that impressions need.
SEARCH_LAYOUTS = (*_TRIVAGO, columns.ACTION_TABLE, *_SHOWN)


@dataclass(frozen=True)
class SearchLog:
    """The searches of all the files, and what else the service's own log said."""

    searches: Searches
    service: ServiceLog | None


def read_searches(source: Source, settings: ReadSettings, choose: Choice | None = None) -> Searches:
    """The lists shown and what visitors did. Any one of ``sources.parts`` can be read alone."""
    return load_searches(source, Journal(settings), choose).searches


def load_searches(source: Source, journal: Journal, choose: Choice | None = None) -> SearchLog:
    """``read_searches``, as one of several tables."""
    found = parts(source)
    with damage_as_error("the searches"):
        served = [part for part in found if isinstance(part, Path) and is_service_log(part)]
    tables = [part for part in found if not isinstance(part, Path) or part not in served]
    with open_sheets(tables, SEARCH_LAYOUTS, journal) as sheets:
        logs = _read(sheets, choose)
    service = read_service_log(served) if served else None
    if service:
        logs.append(service.searches)
        layout = columns.Layout("service log", ())
        rows = service.searches.impressions.height + service.searches.actions.height
        journal.tables.append(TableNote(str(served[0].parent), "tripfit's own", layout, rows))
    if not logs:
        raise DataError(
            f"{sheets[0].note.name} holds actions, but no file holds the lists that were shown. "
            "Add them with another --searches: a row per item shown, with list_id, item_id, "
            "position and clicked."
        )
    joined = join_logs(logs)
    if service:
        joined = replace(joined, servings=service.searches.servings, deals=service.searches.deals)
    return SearchLog(joined, service)


def shown_rows(sheet: Sheet) -> pl.DataFrame:
    """A table with a row per item shown, ready for ``assemble``."""
    return read_expedia(sheet) if sheet.layout == columns.EXPEDIA_LOG else read_shown(sheet)


def join_logs(logs: list[Searches]) -> Searches:
    """Several logs as one. An attribute that varies within a list of any is the impressions'."""
    if len(logs) == 1:
        return logs[0]
    of_items = {name for log in logs for name in attributes(log.impressions, IMPRESSIONS)}
    lists, impressions = [], []
    for log in logs:
        moved = [name for name in attributes(log.lists, LISTS) if name in of_items]
        lists.append(log.lists.drop(moved))
        impressions.append(log.impressions.with_columns(log.lists[n][log.list_rows] for n in moved))
    joined = Searches(stack(lists), stack(impressions), pl.concat(log.actions for log in logs))
    twice = joined.lists["list_id"].filter(joined.lists["list_id"].is_duplicated())
    if len(twice):
        raise DataError(f"The list {twice[0]!r} is in two logs. Give each list in only one.")
    order = joined.lists.select(pl.arg_sort_by(*WHEN, "list_id")).to_series().to_numpy()
    rows = np.argsort(np.argsort(order)[joined.list_rows], kind="stable")
    return Searches(
        conform(joined.lists[order], LISTS),
        conform(joined.impressions[rows], IMPRESSIONS),
        in_time_order(joined.actions),
    )


def _read(sheets: list[Sheet], choose: Choice | None) -> list[Searches]:
    logs = [read_trivago(sheet) for sheet in sheets if sheet.layout in _TRIVAGO]
    shown = [shown_rows(sheet) for sheet in sheets if sheet.layout in _SHOWN]
    done = [action_rows(sheet) for sheet in sheets if sheet.layout == columns.ACTION_TABLE]
    actions = distinct_actions(done)
    if shown:
        return [*logs, assemble(stack(shown), actions, choose)]
    if logs and actions.height:
        empty = pl.DataFrame(schema=LISTS), pl.DataFrame(schema=IMPRESSIONS)
        logs.append(Searches(*empty, actions))
    return logs
