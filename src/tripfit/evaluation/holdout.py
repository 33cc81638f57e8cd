"""What a model may learn from, and what it is tested on."""

from dataclasses import dataclass, replace
from datetime import datetime

import polars as pl

from tripfit.data.dataset import with_bookings
from tripfit.data.tables import Dataset, Searches
from tripfit.errors import DataError
from tripfit.evaluation.plan import Plan
from tripfit.evaluation.results import Split
from tripfit.metrics import random_holdout, time_cutoff

TIME = pl.col("timestamp")
#: Whose lists these are. One visitor's lists are not independent of each other.
VISITOR = pl.coalesce("user_id", "session_id", "list_id").alias("visitor")


@dataclass(frozen=True)
class BookingHoldout:
    """Training data, and the bookings to predict from it."""

    training: Dataset
    history: pl.DataFrame
    test: pl.DataFrame
    split: Split


@dataclass(frozen=True)
class SearchHoldout:
    """Training data, and a log whose ``tested`` lists are each ranked from what came before."""

    training: Dataset
    earlier: Searches
    log: Searches
    tested: pl.Series
    split: Split


def hold_out_bookings(
    dataset: Dataset, bookings: pl.DataFrame, test: pl.DataFrame | None, plan: Plan, seed: int
) -> BookingHoldout:
    """Test on the user's own file, or from a cut-off, or, without times, on a random share."""
    if test is not None:
        history = bookings
        split = _file_split(history, test, ["user_id", "item_id", "timestamp"], plan.include_booked)
    else:
        cutoff = _cutoff(bookings["timestamp"], plan, "bookings")
        if cutoff is None:
            held = pl.Series(random_holdout(bookings["user_id", "item_id"], plan.test_share, seed))
        else:
            held = (bookings["timestamp"] >= cutoff).fill_null(False)
        history, test = bookings.filter(~held), bookings.filter(held)
        split = _own_split(history["timestamp"], test.height, cutoff)
    _require_both_sides(split, "bookings")
    training = with_bookings(replace(dataset, searches=None), history)
    return BookingHoldout(_all_on_sale(training), history, test, split)


def hold_out_searches(
    dataset: Dataset, searches: Searches, test: Searches | None, plan: Plan, seed: int
) -> SearchHoldout:
    """As for bookings. Whatever hides the test lists also hides the bookings made from them."""
    if test is not None:
        tested = test.lists["labelled"]
        keys = ["list_id", "session_id", "timestamp"]
        split = _file_split(
            searches.lists.filter("labelled"), test.lists.filter(tested), keys, True
        )
        _require_both_sides(split, "lists with known clicks")
        return SearchHoldout(dataset, searches, test, tested, split)

    lists = searches.lists
    cutoff = _cutoff(lists.filter("labelled")["timestamp"], plan, "lists")
    if cutoff is None:
        held = pl.Series(random_holdout(lists.select(VISITOR), plan.test_share, seed))
        earlier = searches.select_sessions(~held)
        kept = ~_of_users(lists.filter(held))
    else:
        held = (lists["timestamp"] >= cutoff).fill_null(False)
        earlier = searches.before(cutoff)
        # Undated bookings may be the very ones that the test lists led to.
        kept = (cutoff > TIME).fill_null(~_of_users(lists.filter(held)))
    tested = held & lists["labelled"]
    split = _own_split(earlier.lists.filter("labelled")["timestamp"], int(tested.sum()), cutoff)
    _require_both_sides(split, "lists with known clicks")
    training = replace(dataset, searches=earlier)
    if dataset.bookings is not None:
        training = with_bookings(training, dataset.bookings.filter(kept))
    return SearchHoldout(training, earlier, searches, tested, split)


def _cutoff(times: pl.Series, plan: Plan, rows: str) -> datetime | None:
    if plan.cutoff is None:
        return time_cutoff(times, plan.test_share) if times.min() != times.max() else None
    if times.count() == 0:
        raise DataError(f"--cutoff needs timestamps, and the {rows} have none. Leave it out.")
    return plan.cutoff


def _own_split(training_times: pl.Series, test_rows: int, cutoff: datetime | None) -> Split:
    return Split(
        kind="time" if cutoff else "random",
        training_rows=len(training_times),
        test_rows=test_rows,
        cutoff=cutoff,
        undated_training_rows=training_times.null_count() if cutoff else 0,
    )


def _file_split(
    training: pl.DataFrame, test: pl.DataFrame, keys: list[str], repeats_count: bool
) -> Split:
    """Describe the user's own split. Repeats that are left out of the test cannot leak."""
    first = test["timestamp"].min()
    shared = test.join(training, on=keys, how="semi", nulls_equal=True)
    return Split(
        kind="file",
        training_rows=training.height,
        test_rows=test.height,
        later_training_rows=0 if first is None else training.filter(first < TIME).height,
        shared_rows=shared.height if repeats_count else 0,
    )


def _require_both_sides(split: Split, rows: str) -> None:
    if split.training_rows and split.test_rows:
        return
    side = "test set" if split.training_rows else "training set"
    remedy = {
        "time": f"Choose another --cutoff than {split.cutoff}.",
        "random": "Give more data, or change --test-share.",
        "file": "Check the files. If the test file's clicks are masked, give them with --truth.",
    }
    raise DataError(f"The {side} is empty: it has no {rows}. {remedy[split.kind]}")


def _of_users(lists: pl.DataFrame) -> pl.Expr:
    return pl.col("user_id").is_in(lists["user_id"].drop_nulls().implode())


def _all_on_sale(dataset: Dataset) -> Dataset:
    """What is sold out today was on sale when the test bookings were made."""
    if dataset.catalog is None:
        return dataset
    return replace(dataset, catalog=dataset.catalog.with_columns(available=True))
