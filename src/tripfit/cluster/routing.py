"""Which part each row of a search log belongs to, so that a part holds whole visitors.

A list's features read its session, and every session in which its user appears. So a guest's
session goes where they later sign in, a late booking goes to its list, and users who shared a
session stay together. Only the distinct ids of each piece are exchanged to find that out.
"""

from dataclasses import dataclass

import numpy as np
import polars as pl

from tripfit.cluster.job import Job
from tripfit.cluster.scratch import Dealt, Hand, Scratch, discard, hand_for, hands_of, pick_up
from tripfit.data.arrays import Longs
from tripfit.data.vocabulary import Vocabulary

IDS = ("list_id", "session_id", "user_id")
_LIST, _SESSION, _USER = map(pl.col, IDS)


@dataclass(frozen=True)
class Routes:
    """Deals users, and sessions without one, to parts."""

    parts: int
    #: ``owner`` and ``leader``, for only those who are tied to another.
    ties: pl.DataFrame

    def part_of(self, owners: pl.Series) -> Longs:
        tied = owners.to_frame("owner").join(self.ties, "owner", "left", maintain_order="left")
        return hand_for(tied.select(pl.coalesce("leader", "owner")).to_series(), self.parts)


def untied(parts: int) -> Routes:
    return Routes(parts, pl.DataFrame(schema={"owner": pl.String, "leader": pl.String}))


def ids_of(rows: pl.DataFrame) -> pl.DataFrame:
    """The three ids of each row, null where it has none."""
    absent = [pl.lit(None, pl.String).alias(name) for name in IDS if name not in rows.columns]
    return rows.with_columns(absent).select(pl.col(IDS).cast(pl.String))


def deal_ids(scratch: Scratch, rows: pl.DataFrame, piece: int, parts: int) -> Dealt:
    """A piece's distinct ids, dealt by list."""
    ids = ids_of(rows).unique().with_columns(piece=pl.lit(piece, pl.Int32))
    return scratch.deal(ids, hand_for(ids.select(pl.coalesce(IDS)).to_series(), parts))


def find_routes(job: Job, deals: list[Dealt], parts: int) -> tuple[Routes, list[Hand]]:
    """The routes, and for each piece the ``owner`` of each of its distinct ids."""
    by_list = hands_of(deals, parts)
    deals_by_session = job.map("Joining lists", _join_lists, by_list, job.scratch, parts)
    by_session = hands_of(deals_by_session, parts)
    owned = job.map("Joining sessions", _join_sessions, by_session, job.scratch)
    discard([*by_list, *by_session])
    ties = _leaders(pl.concat(pairs for _, pairs in owned))
    return Routes(parts, ties), hands_of((dealt for dealt, _ in owned), len(deals))


def _join_lists(hand: Hand, scratch: Scratch, parts: int) -> Dealt:
    """Give each row a ``visit``, and a ``peer`` that all sessions which name one list share."""
    if not hand:
        return {}
    ids = pl.concat(pick_up(hand))
    of_list = pl.when(_LIST.is_not_null())
    ids = ids.with_columns(
        visit=pl.coalesce(
            _SESSION,
            of_list.then(_SESSION.min().over(_LIST)),
            "list " + _LIST,
            "user " + _USER,
        )
    )
    visits = pl.col("visit")
    shared = _LIST.is_not_null() & (visits.min() != visits.max()).over(_LIST)
    ids = ids.with_columns(peer=pl.when(shared).then(visits.min().over(_LIST)))
    return scratch.deal(ids, hand_for(ids["visit"], parts))


def _join_sessions(hand: Hand, scratch: Scratch) -> tuple[Dealt, pl.DataFrame]:
    """Give each visit an ``owner``, and list the other members whom that ties to the owner."""
    if not hand:
        return {}, pl.DataFrame(schema={"owner": pl.String, "member": pl.String})
    ids = pl.concat(pick_up(hand)).with_columns(
        owner=pl.coalesce(pl.min("user_id").over("visit"), pl.min("peer").over("visit"), "visit")
    )
    members = pl.concat(ids.select("owner", member=name) for name in ("user_id", "peer"))
    pairs = members.filter(pl.col("member") != pl.col("owner")).unique()
    return scratch.deal(ids.select(*IDS, "owner"), ids["piece"].to_numpy()), pairs


def _leaders(pairs: pl.DataFrame) -> pl.DataFrame:
    """One leader for each group that is connected by pairs."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    if pairs.is_empty():
        return untied(1).ties
    names = Vocabulary.of(*pairs)
    ends = (names.encode(pairs["owner"]), names.encode(pairs["member"]))
    graph = coo_array((np.ones(pairs.height), ends), shape=(len(names), len(names)))
    groups = pl.DataFrame({"owner": names.ids, "group": connected_components(graph, False)[1]})
    return groups.select("owner", leader=pl.min("owner").over("group"))
