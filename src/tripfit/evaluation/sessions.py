"""Kinds of session, judged from what had happened when each list was shown."""

import polars as pl

from tripfit.data.tables import Searches
from tripfit.evaluation.scoreboard import Groups, bands

MOMENT = ["timestamp", "step"]


def session_groups(log: Searches, tested: pl.Series) -> dict[str, Groups]:
    """Ways to group the tested lists: name of the grouping → name of a group → its members."""
    lists = log.lists.with_columns(actions=_earlier_actions(log), returning=_returning(log))
    lists = lists.filter(tested)
    randomised, by_visitor = pl.col("randomised").fill_null(False), pl.col("sort").is_not_null()
    groupings = {
        "Visitor": {
            "anonymous visitors": pl.col("user_id").is_null(),
            "first sessions": pl.col("user_id").is_not_null() & ~pl.col("returning"),
            "returning visitors": pl.col("returning"),
        },
        "Order shown": {
            "ranked lists": ~randomised & ~by_visitor,
            "lists in random order": randomised & ~by_visitor,
            "lists sorted by the visitor": by_visitor,
        },
    }
    history = bands(lists["actions"].to_numpy(), [0, 1, 5, 20], "earlier action")
    return {"Session so far": history} | {
        by: {members.name: members.to_numpy() for members in lists.select(**groups)}
        for by, groups in groupings.items()
    }


def _earlier_actions(log: Searches) -> pl.Series:
    """How many actions of its session came before each list. At a tie the list is first."""
    lists = log.lists.select("session_id", *MOMENT, action=False, row=pl.int_range(pl.len()))
    actions = log.actions.select("session_id", *MOMENT, action=True)
    events = pl.concat([lists, actions], how="diagonal").sort(*MOMENT, "action")
    counted = events.with_columns(earlier=pl.col("action").cum_sum().over("session_id"))
    return counted.filter(~pl.col("action")).sort("row")["earlier"]


def _returning(log: Searches) -> pl.Series:
    """Whether each list's user had been seen in another session before."""
    seen = pl.concat(t.select("user_id", "session_id", *MOMENT) for t in (log.lists, log.actions))
    first = seen.drop_nulls("user_id").sort(*MOMENT, "session_id").unique("user_id", keep="first")
    joined = log.lists.select("user_id", "session_id").join(
        first.select("user_id", first="session_id"), "user_id", "left", maintain_order="left"
    )
    return (joined["session_id"] != joined["first"]).fill_null(False)
