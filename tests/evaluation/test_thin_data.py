"""What an evaluation says of data that is too thin or too patchy for its claims."""

import polars as pl

from tripfit.evaluation import evaluate
from tripfit.evaluation.summary import slice_table
from tripfit.evaluation.verdict import FEWEST


def test_undated_bookings_are_said_to_weaken_a_forward_test(bookings, evaluation):
    patchy = bookings.with_columns(pl.when(pl.int_range(pl.len()) >= 40).then("timestamp"))
    found = evaluate(patchy, models="popular")
    assert found.bookings.split.undated_training_rows == 40
    assert "may not be a forward test" in found.verdict[0].headline
    assert "forward test" not in repr(evaluation)


def test_a_small_group_shows_no_interval(evaluation):
    groups = zip(evaluation.bookings.slices, slice_table(evaluation.bookings).rows, strict=True)
    shown = {(group.count >= FEWEST, bool(row[-1].note)) for group, row in groups}
    assert shown == {(True, True), (False, False)}


def test_one_traveller_is_counted_as_one_and_each_notice_comes_once(caplog):
    times = ["2030-01-01", "2030-02-01", "2030-03-01"]
    found = evaluate(pl.DataFrame({"user_id": "a", "item_id": [*"xyz"], "timestamp": times}))
    assert "(1 traveller)" in repr(found)
    assert caplog.text.count("got no list") == 1
