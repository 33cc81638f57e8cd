"""Bookings and cancellations that arrive after training."""

from datetime import UTC, datetime

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from tripfit.data.messages import Event
from tripfit.recommender.ledger import Ledger

MAY, JUNE = datetime(2025, 5, 1, tzinfo=UTC), datetime(2025, 6, 1, tzinfo=UTC)


@pytest.fixture(scope="module")
def model(fit):
    columns = {"item_id": ["a", "b"], "timestamp": [MAY, MAY], "booking_id": ["one", None]}
    return fit({"user_id": ["u", "u"], "price": [100.0, 200.0], **columns})


def book(item, when, id_=None):
    return Event(action="book", item_id=item, timestamp=when, booking_id=id_)


@pytest.mark.parametrize(
    ("events", "count"),
    [
        ([book("a", JUNE, "one")], 2),
        ([book("b", MAY)], 2),
        ([book("b", JUNE)], 3),
        ([book("a", MAY, "two"), book("a", MAY, "two")], 3),
        ([book("never-seen", JUNE)], 3),
        ([Event(action="click", item_id="a"), Event(action="search")], 2),
        ([Event(action="cancel", booking_id="one")], 1),
        ([Event(action="cancel", item_id="b")], 1),
        ([Event(action="cancel", booking_id="two"), book("a", JUNE, "two")], 2),
        ([Event(action="cancel", booking_id="never made", item_id="a")], 2),
    ],
)
def test_each_booking_counts_once_until_it_is_cancelled(model, events, count):
    assert model.budgets(["u"], events)["n_bookings"].item() == count


def test_a_booking_is_found_by_its_id(model):
    assert (model.booking("one"), model.booking("two")) == (("u", "a"), None)


def test_the_training_log_can_be_given_again(auto, dataset):
    assert_frame_equal(auto.with_bookings(dataset.bookings).budgets(), auto.budgets())


def test_cancelling_everything_makes_a_stranger(trained, dataset):
    model = trained("gcpmf")
    user = model.user_ids[-1]
    cancelled = dataset.bookings.filter(user_id=user).with_columns(cancelled=True)
    found = model.with_bookings(cancelled).shortlist(user)
    assert (found.item_ids, found.fallback) == (model.shortlist(None).item_ids, "popular")


def test_ledgers_of_parts_join_into_that_of_the_whole(auto, dataset):
    parts = dataset.bookings.with_columns(part=pl.col("user_id").hash() % 3).partition_by("part")
    joined = Ledger.concat([Ledger.of(part, auto.shelf) for part in parts])
    assert joined.users.ids.equals(auto.ledger.users.ids)
    for found, expected in zip(joined.everyone(), auto.ledger.everyone(), strict=True):
        assert found.tobytes() == expected.tobytes()


def test_a_long_batch_comes_in_frames_of_whole_lists(auto):
    queries = pl.concat([auto.user_ids] * 40).to_frame()
    heights = [frame.height for frame in auto.recommend(queries, k=7, reasons=False)]
    assert len(heights) > 1
    assert sum(heights) == 7 * queries.height
    assert not any(height % 7 for height in heights)
