"""Clicks and bookings: both a label on an impression and an action, and never an attribute."""

import math
from datetime import timedelta

import numpy as np
import polars as pl

from tripfit.data.actions import in_time_order
from tripfit.data.journal import counted
from tripfit.data.tables import ACTIONS, IMPRESSIONS, WHEN, Searches, attributes, conform
from tripfit.progress import notices

_SHOWN = ["list_id", "item_id"]
_IS_OUTCOME = pl.col("action").is_in(["click", "book"])
_TERMS = ("price", "days", "margin", "bid", "supplier_id", "available")
#: How unlikely it must be that a column departs from its filler on clicked rows alone by chance.
_CHANCE = 1e-3


def with_outcomes(log: Searches) -> Searches:
    """Make labels and actions agree. Each comes from the other where the user gave only one."""
    actions = _after_their_lists(link_to_lists(log), log.lists)
    log = _labelled(Searches(log.lists, log.impressions, actions))
    unrecorded = _label_actions(log).join(actions, on=[*_SHOWN, "action"], how="anti")
    # A booking whose time is unknown came no earlier than the click that led to it.
    clicks = (
        actions.filter(action="click").drop_nulls(_SHOWN).sort(WHEN).unique(_SHOWN, keep="first")
    )
    unrecorded = unrecorded.update(clicks.select(*_SHOWN, *WHEN), on=_SHOWN)
    return Searches(log.lists, log.impressions, in_time_order(pl.concat([actions, unrecorded])))


def link_to_lists(log: Searches) -> pl.DataFrame:
    """The actions, with each click or booking that names no list given the last to show its item.

    If no list is early enough, it is the session's first on which the item is marked as clicked.
    """
    unnamed = _IS_OUTCOME & pl.col("list_id").is_null()
    outcomes = log.actions.filter(unnamed).drop("list_id")
    if outcomes.is_empty():
        return log.actions
    pair = ["session_id", "item_id"]
    shown = (
        log.impressions.select(*_SHOWN, clicked=pl.max_horizontal("^(clicked|booked)$"))
        .with_columns(log.lists.select("session_id", *WHEN)[log.list_rows])
        .join(outcomes, on=pair, how="semi")
    )
    # Where labels say which of a session's lists were clicked, only those can take the click.
    shown = shown.filter(pl.col("clicked").fill_null(True) | ~pl.col("clicked").any().over(pair))
    # A missing step must not put a click before a list of the same instant.
    step = pl.col("step").fill_null(pl.when(pl.col("action").is_not_null()).then(2**62))
    linked = (
        pl.concat([shown, outcomes], how="diagonal")
        .sort("timestamp", step, pl.col("action").is_not_null(), "list_id")
        .with_columns(
            pl.coalesce(
                pl.col("list_id").forward_fill(),
                pl.when("clicked").then("list_id").backward_fill(),
            ).over(pair)
        )
        .drop_nulls("action")
    )
    return pl.concat([log.actions.filter(~unnamed), linked.select(*ACTIONS)])


def link_to_users_lists(log: Searches, window: timedelta) -> pl.DataFrame:
    """The actions, with each booking that still has no list given its user's last to show the item.

    People look one day and book the next, in another session. That list is at most ``window`` old.
    """
    adrift = (pl.col("action") == "book") & pl.col("list_id").is_null()
    if (books := log.actions.filter(adrift).drop("list_id")).is_empty():
        return log.actions
    user = known_user(log.lists, log.actions)
    books = books.with_columns(user)
    lists = log.lists.select("list_id", user, *WHEN)
    shown = (
        lists.join(books, on="user_id", how="semi")
        .join(log.impressions.select(_SHOWN), on="list_id")
        .sort(*WHEN, "list_id")
    )
    linked = books.sort("timestamp").join_asof(
        shown.select("timestamp", "user_id", *_SHOWN),
        on="timestamp",
        by=["user_id", "item_id"],
        tolerance=window,
        check_sortedness=False,
    )
    return pl.concat([log.actions.filter(~adrift), linked.select(*ACTIONS)])


def known_user(*tables: pl.DataFrame) -> pl.Expr:
    """A row's ``user_id``, or else who signed in during its session. Of two, neither is named."""
    pairs = pl.concat(table.select("session_id", "user_id") for table in tables)
    sessions, users = pairs.drop_nulls().unique().unique("session_id", keep="none")
    theirs = pl.col("session_id").replace_strict(
        sessions, users, default=None, return_dtype=pl.String
    )
    return pl.coalesce("user_id", theirs)


def without_outcome_columns(log: Searches) -> Searches:
    """Drop columns, such as the amount paid, that are filled in only where there is a click."""
    labelled = np.repeat(log.lists["labelled"].to_numpy(), np.diff(log.offsets))
    clicked = log.impressions["clicked"]
    passed_over = pl.Series(labelled) & ~clicked
    if not (clicked.any() and passed_over.any()):
        return log
    own = attributes(log.impressions, IMPRESSIONS)
    leaks = [
        name
        for name in (*_TERMS, *own)
        if _tells_the_outcome(log.impressions[name], clicked, passed_over)
    ]
    for name in leaks:
        notices.warning(
            f"The column {name!r} is filled in only on clicked rows, so it is an outcome. "
            "It is not used."
        )
    return Searches(log.lists, conform(log.impressions.drop(leaks), IMPRESSIONS), log.actions)


def _tells_the_outcome(values: pl.Series, clicked: pl.Series, passed_over: pl.Series) -> bool:
    """Whether rows without a click all hold one filler, or nothing, and clicked rows differ."""
    if not values.count():
        return False
    fillers = values.filter(passed_over).drop_nulls()
    if fillers.is_empty():
        return values.filter(clicked).count() > 0
    if (fillers != fillers[0]).any():
        return False
    departures = (values.filter(clicked) != fillers[0]).sum()
    click_rate = int(clicked.sum()) / int((clicked | passed_over).sum())
    return float(departures) * math.log(click_rate) < math.log(_CHANCE)


def _after_their_lists(actions: pl.DataFrame, lists: pl.DataFrame) -> pl.DataFrame:
    """Whatever two clocks say, a list precedes what was done on it."""
    if actions.is_empty():
        return actions
    own = lists.select("list_id", pl.col("session_id", "user_id", *WHEN).name.prefix("its_"))
    actions = actions.join(own, on="list_id", how="left")
    _count_orphans(actions)
    same_time = pl.col("timestamp").eq_missing(pl.col("its_timestamp"))
    unplaced = pl.col("session_id").is_null()
    actions = actions.with_columns(
        session_id=pl.coalesce("session_id", "its_session_id"),
        user_id=pl.coalesce("user_id", pl.when(unplaced).then("its_user_id")),
        timestamp=pl.max_horizontal("timestamp", "its_timestamp"),
    ).with_columns(
        step=pl.when(same_time).then(pl.max_horizontal("step", "its_step")).otherwise("step")
    )
    return actions.select(*ACTIONS)


def _count_orphans(actions: pl.DataFrame) -> None:
    if orphans := actions.filter(_IS_OUTCOME & pl.col("its_session_id").is_null()).height:
        notices.warning(
            f"No list in this log led to {counted(orphans, 'action')} of the kind click or book. "
            "They count as history, and label nothing."
        )


def _labelled(log: Searches) -> Searches:
    """Settle ``clicked``, ``booked`` and ``labelled``. A booking counts as a click."""
    impressions, outcomes = log.impressions, log.actions.filter(_IS_OUTCOME)
    linked = outcomes.join(log.lists, on="list_id", how="semi")
    for label, action in (("clicked", "click"), ("booked", "book")):
        done = linked.filter(pl.col("action") == action).select(_SHOWN).unique()
        if done.height and not impressions[label].count():
            marked = done.with_columns(pl.lit(True).alias(label))
            impressions = (
                impressions.drop(label)
                .join(marked, on=_SHOWN, how="left", maintain_order="left")
                .with_columns(pl.col(label).fill_null(False))
            )
    known = impressions.select(pl.coalesce("clicked", "booked").is_not_null()).to_series()
    counts = np.bincount(log.list_rows[known.to_numpy()], minlength=log.lists.height)
    # An export that marks only the clicks leaves the rest blank: there, blank means no.
    only_yes = bool(
        counts.any() and impressions.select(pl.coalesce("clicked", "booked").all()).item()
    )
    labelled = pl.Series((counts > 0) | only_yes)
    booked = pl.col("booked").fill_null(False)
    impressions = impressions.with_columns(
        booked=booked, clicked=pl.col("clicked").fill_null(False) | booked
    )
    lists = log.lists.with_columns(labelled=labelled, settled=labelled)
    return Searches(lists, conform(impressions, IMPRESSIONS), log.actions)


def _label_actions(log: Searches) -> pl.DataFrame:
    """An action for each label. Its time is unknown, so it is put directly after its list."""
    rows = log.impressions["clicked"].arg_true()
    visits = log.lists.select("session_id", "user_id", *WHEN)[log.list_rows[rows.to_numpy()]]
    clicks = log.impressions.select(*_SHOWN, "price", "days", "booked")[rows].hstack(visits)
    both = [
        clicks.with_columns(action=pl.lit("click")),
        clicks.filter("booked").with_columns(action=pl.lit("book")),
    ]
    return conform(pl.concat(both).drop("booked"), ACTIONS)
