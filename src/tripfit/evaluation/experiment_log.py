"""From a log to one experiment's visitors, each with their arm and their outcomes."""

from collections.abc import Mapping

import polars as pl

from tripfit.data.outcomes import known_user
from tripfit.data.tables import Deal, Searches
from tripfit.errors import DataError, SettingsError, did_you_mean
from tripfit.evaluation import estimates as shared
from tripfit.evaluation.estimates import OUTCOMES
from tripfit.market.policy import Policy
from tripfit.progress import notices

#: Above this share of visitors in several arms, the arms are not separate groups.
MOST_CROSSOVERS = 0.01


def lists_of(searches: Searches, experiment: str | None) -> tuple[pl.DataFrame, Deal]:
    """The lists of the latest experiment, or of the one named, each with its ``visitor``.

    A change of weights begins another: lists from before and after it cannot be pooled.
    """
    lists = (
        searches.lists.select("list_id", "session_id", "user_id", "arm", "labelled", "settled")
        .drop_nulls("arm")
        .join(searches.servings, on="list_id", how="left", maintain_order="left")
    )
    if lists.is_empty():
        raise DataError(
            "No list in the log has an arm. Serve with [arms.NAME] tables in the settings, or give "
            '--column arm="NAME".'
        )
    numbers = lists.sort("at", descending=True)["deal"].drop_nulls().unique(maintain_order=True)
    tests = {n: searches.deals[n] for n in numbers if len(searches.deals[n].shares) > 1}
    if experiment and not any(test.experiment for test in tests.values()):
        notices.warning(f"The log names no experiments, so it is taken to be of {experiment!r}.")
        experiment = None
    deal = Deal("", {})
    if tests:
        number, deal = _latest(tests, experiment)
        # Other files' lists may be part of an experiment that has no name.
        lists = lists.filter((pl.col("deal") == number).fill_null(not deal.experiment))
    if others := searches.lists.height - lists.height:
        notices.warning(
            f"Left out {others:,} lists that were served in another experiment, under other "
            "weights, or with no arms."
        )
    return _with_visitors(lists, searches.actions), deal


def _with_visitors(lists: pl.DataFrame, actions: pl.DataFrame) -> pl.DataFrame:
    """Number whatever was given an arm. The service's log says what that was.

    Elsewhere it is the person, with their sessions' lists from before signing in. Where people are
    in several arms, it may have been the sessions that began signed out.
    """
    late, user = pl.col("signed_in_late"), pl.col("user_id")

    def numbered(otherwise: pl.Expr) -> pl.DataFrame:
        dealt = pl.when(late.is_null()).then(otherwise).when(~late).then(user)
        return lists.with_columns(visitor=pl.coalesce(dealt, "session_id", "list_id").rank("dense"))

    by_person = numbered(known_user(lists, actions))
    if in_several_arms(by_person, "visitor") <= MOST_CROSSOVERS * by_person["visitor"].n_unique():
        return by_person
    signed_in = user.is_not_null().all().over("session_id") | pl.col("session_id").is_null()
    return numbered(pl.when(signed_in).then(user))


def in_several_arms(rows: pl.DataFrame, column: str) -> int:
    """How many of the column's values have rows in more than one arm."""
    return int((rows.drop_nulls(column).group_by(column).agg(pl.n_unique("arm"))["arm"] > 1).sum())


def _latest(tests: Mapping[int, Deal], name: str | None) -> tuple[int, Deal]:
    """The first of the tests that has the name, if one is given."""
    names = sorted({deal.experiment for deal in tests.values()})
    for number, deal in tests.items():
        if name in (None, deal.experiment):
            return number, deal
    raise SettingsError(
        f"The log has no experiment {name!r}, only {names}.{did_you_mean(name or '', names)}"
    )


def with_outcomes(
    lists: pl.DataFrame, searches: Searches, impressions: pl.DataFrame, policy: Policy
) -> pl.DataFrame:
    """The lists with a column for each outcome. One that is not known yet is null."""
    rows = impressions.join(lists, on="list_id", how="semi", maintain_order="left")
    unpaid = pl.col("booked") & pl.col("margin").is_null() & (not policy.commission)
    if count := rows.filter(unpaid).height:
        notices.warning(
            f"{count:,} bookings have no margin, and add nothing to revenue. Give --model for its "
            "catalogue's margins, or set commission in [policy]."
        )
    totals = rows.group_by("list_id").agg(
        shared.amount(outcome, policy).sum().alias(outcome) for outcome in OUTCOMES
    )
    return lists.join(totals, on="list_id", maintain_order="left").with_columns(
        pl.when(shared.known(searches, outcome)).then(outcome) for outcome in OUTCOMES
    )


def by_visitor(lists: pl.DataFrame) -> pl.DataFrame:
    """A row per visitor and arm, with their ``lists`` and the sums of their known outcomes."""
    sums = (pl.when(pl.col(name).count() > 0).then(pl.sum(name)) for name in OUTCOMES)
    return lists.group_by("visitor", "arm", maintain_order=True).agg(*sums, lists=pl.len())
