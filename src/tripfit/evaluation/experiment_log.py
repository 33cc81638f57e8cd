"""From a log to one experiment's visitors, each with their arm and their outcomes."""

from collections.abc import Mapping

import polars as pl

from tripfit.data.tables import Deal, Searches
from tripfit.errors import DataError, SettingsError, did_you_mean
from tripfit.evaluation import estimates as shared
from tripfit.evaluation.estimates import OUTCOMES
from tripfit.market.policy import Policy
from tripfit.progress import notices


def lists_of(searches: Searches, experiment: str | None) -> tuple[pl.DataFrame, Deal]:
    """The lists of the latest experiment, or of the one named, each with its ``visitor``.

    A change of weights begins another: lists from before and after it cannot be pooled.
    """
    served = searches.lists.select("list_id").join(
        searches.servings, on="list_id", how="left", maintain_order="left"
    )
    lists = searches.lists.select("list_id", "session_id", "user_id", "arm", "labelled", "settled")
    lists = lists.hstack(served.select("deal", "signed_in_late")).drop_nulls("arm")
    if lists.is_empty():
        raise DataError(
            "No list in the log has an arm. Serve with [arms.NAME] tables in the settings, or give "
            '--column arm="NAME".'
        )
    lists, deal = lists.with_columns(visitor=_dealt_to()), Deal("", {})
    numbers = lists["deal"].drop_nulls().reverse().unique(maintain_order=True)
    tests = {n: searches.deals[n] for n in numbers if len(searches.deals[n].shares) > 1}
    if tests:
        number, deal = _latest(tests, experiment)
        lists = lists.filter(pl.col("deal").fill_null(number) == number)
    if others := searches.lists.height - lists.height:
        notices.warning(
            f"Left out {others:,} lists that were served in another experiment, under other "
            "weights, or with no arms."
        )
    return lists, deal


def _dealt_to() -> pl.Expr:
    """A number for whatever was given the arm: the session, if it began with no user."""
    nameless = pl.col("user_id").is_null() | pl.col("signed_in_late").fill_null(False)
    by_session = pl.col("session_id").is_not_null() & nameless.any().over("session_id")
    user = pl.when(~by_session).then("user_id")
    return pl.coalesce(user, "session_id", "list_id").rank("dense")


def _latest(tests: Mapping[int, Deal], name: str | None) -> tuple[int, Deal]:
    """The first of the tests that has the name, if one is given and the log has names."""
    names = sorted({deal.experiment for deal in tests.values()})
    for number, deal in tests.items():
        if name in (None, deal.experiment) or not any(names):
            return number, deal
    raise SettingsError(
        f"The log has no experiment {name!r}, only {names}.{did_you_mean(name or '', names)}"
    )


def with_outcomes(lists: pl.DataFrame, impressions: pl.DataFrame, policy: Policy) -> pl.DataFrame:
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
        pl.when(shared.known(outcome)).then(outcome) for outcome in OUTCOMES
    )


def by_visitor(lists: pl.DataFrame) -> pl.DataFrame:
    """A row per visitor and arm, with their ``lists`` and the sums of their known outcomes."""
    sums = (pl.when(pl.col(name).count() > 0).then(pl.sum(name)) for name in OUTCOMES)
    return lists.group_by("visitor", "arm", maintain_order=True).agg(*sums, lists=pl.len())
