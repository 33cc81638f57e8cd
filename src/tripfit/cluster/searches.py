"""A search log in any files, regrouped into parts that each hold whole visitors."""

from dataclasses import dataclass
from typing import NamedTuple

import polars as pl

from tripfit.cluster import routing
from tripfit.cluster.job import Job
from tripfit.cluster.pieces import Piece, agree_on_currency, rows_in
from tripfit.cluster.routing import Routes
from tripfit.cluster.scratch import Dealt, Hand, Kept, Scratch, discard, hands_of, pick_up
from tripfit.data.actions import action_rows, distinct_actions
from tripfit.data.columns import ACTION_TABLE, TRIVAGO_LOG
from tripfit.data.impressions import SHOWN, assemble
from tripfit.data.journal import Journal
from tripfit.data.searches import join_logs, read_searches, shown_rows
from tripfit.data.sheets import FILE, ROW
from tripfit.data.tables import Searches, stack
from tripfit.errors import DataError
from tripfit.settings import ReadSettings

#: A row of trivago's log stands for about this many rows of a plain one.
_TRIVAGO_ROWS = 4


@dataclass(frozen=True)
class SearchParts:
    """The parts of a log, and what is known of the whole."""

    parts: list[Kept[Searches]]
    routes: Routes
    impressions: int
    #: Whether its prices are per night.
    nightly: bool


class _Parsed(NamedTuple):
    rows: Kept[pl.DataFrame]
    ids: Dealt
    currencies: dict[str, str]


class _Hands(NamedTuple):
    """The rows of one part, by kind."""

    shown: Hand
    actions: Hand
    trivago: Hand


def _kind(piece: Piece) -> str:
    return {ACTION_TABLE: "actions", TRIVAGO_LOG: "trivago"}.get(piece.layout, "shown")


def regroup(job: Job, pieces: list[Piece], journal: Journal, least_parts: int) -> SearchParts:
    """Read the pieces, find who each row belongs to, and bring each visitor's rows together."""
    settings, scratch = journal.settings, job.scratch
    if all(_kind(piece) == "actions" for piece in pieces):
        raise DataError(
            "No file of --searches holds the lists that were shown. Add them: a row per item "
            "shown, with list_id, item_id, position and clicked."
        )
    rows = sum(rows_in([p]) * (_TRIVAGO_ROWS if _kind(p) == "trivago" else 1) for p in pieces)
    count = max(job.tasks_for(rows), least_parts)
    parsed = job.map("Reading searches", _parse, list(enumerate(pieces)), settings, scratch, count)
    for piece in parsed:
        agree_on_currency(journal, piece.currencies)

    routes, owners = routing.find_routes(job, [piece.ids for piece in parsed], count)
    owned = list(zip((piece.rows for piece in parsed), owners, strict=True))
    deals = job.map("Sorting searches by visitor", _deal, owned, scratch.keep(routes), scratch)
    discard([*owners, (piece.rows for piece in parsed)])

    by_kind = [
        hands_of((d for d, p in zip(deals, pieces, strict=True) if _kind(p) == kind), count)
        for kind in _Hands._fields
    ]
    hands = [_Hands(*kinds) for kinds in zip(*by_kind, strict=True)]
    built = job.map("Assembling sessions", _assemble, hands, settings, scratch)
    discard(dealt.values() for dealt in deals)
    parts, impressions, nightly = zip(*built, strict=True)
    return SearchParts(list(parts), routes, sum(impressions), any(nightly))


def _parse(
    numbered: tuple[int, Piece], settings: ReadSettings, scratch: Scratch, parts: int
) -> _Parsed:
    number, piece = numbered
    with piece.opened(settings) as sheet:
        if _kind(piece) == "trivago":
            # Its rows can be understood only in whole sessions, so they travel as they are.
            rows = sheet.load(list(sheet.indices)).drop(FILE, ROW)
        else:
            rows = action_rows(sheet) if _kind(piece) == "actions" else shown_rows(sheet)
    ids = routing.deal_ids(scratch, rows, number, parts)
    return _Parsed(scratch.keep(rows), ids, sheet.journal.currencies)


def _deal(owned: tuple[Kept[pl.DataFrame], Hand], routes: Kept[Routes], scratch: Scratch) -> Dealt:
    rows, owners = owned[0].load(), pick_up(owned[1])
    if not owners:
        return {}
    known = pl.concat(owners)
    known = known.with_columns(part=routes.cached().part_of(known["owner"]))
    placed = routing.ids_of(rows).join(
        known, routing.IDS, "left", nulls_equal=True, maintain_order="left"
    )
    return scratch.deal(rows, placed["part"].to_numpy())


def _assemble(
    hands: _Hands, settings: ReadSettings, scratch: Scratch
) -> tuple[Kept[Searches], int, bool]:
    shown, actions, trivago = map(pick_up, hands)
    logs = [read_searches(trivago, settings)] if trivago else []
    if shown or actions or not logs:
        logs.append(assemble(stack(shown or [SHOWN.to_frame()]), distinct_actions(actions)))
    log = join_logs(logs)
    return scratch.keep(log), log.impressions.height, log.lists["nightly"].any()
