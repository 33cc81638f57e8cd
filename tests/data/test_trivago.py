"""trivago's log, at page draw and by the challenge's rules, and the challenge's other files."""

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from tripfit.data.catalog import read_catalog
from tripfit.data.challenge import read_ground_truth, read_submission, submission, with_answers
from tripfit.data.searches import read_searches
from tripfit.errors import DataError
from tripfit.settings import ReadSettings

PLAIN, CHALLENGE = ReadSettings(), ReadSettings(challenge=True)
START = 1_541_000_000
HEADER = "user_id,session_id,timestamp,step,action_type,reference,city,impressions,prices"
SESSION = [
    (0, "search for destination", "Porto", ""),
    (10, "interaction item info", "1", ""),  # not on the next page, though 11 and 12 are
    (20, "interaction item image", "12", ""),
    (20, "clickout item", "12", "11|12|13"),
    (40, "interaction item deals", "13", ""),
    (50, "clickout item", "13", "11|12|13"),
    (60, "filter selection", "Pool", ""),
    (70, "interaction item image", "21", ""),
    (80, "clickout item", "", "21|12"),
]


def log_text(rows=SESSION):
    lines = [
        f"U,s,{START + second},{step},{action},{reference},Porto,{shown},{shown.replace('1', '5')}"
        for step, (second, action, reference, shown) in enumerate(rows, 1)
    ]
    return "\n".join([HEADER, *lines])


def moments(log):
    return log.lists.select(pl.col("timestamp").dt.epoch("s") - START, "step").rows()


def test_a_list_moves_back_to_before_the_browsing_of_its_page(file):
    log = read_searches(file(log_text()), PLAIN)
    assert moments(log) == [(10, 3), (10, 3), (60, 8)]
    assert log.impressions.filter("clicked")["item_id"].to_list() == ["12", "13"]
    assert log.lists["labelled"].to_list() == [True, True, False]


def test_the_challenge_keeps_a_list_at_its_click(file):
    assert moments(read_searches(file(log_text()), CHALLENGE)) == [(20, 4), (50, 6), (80, 9)]


def test_a_page_that_opens_its_session_comes_first(file):
    assert moments(read_searches(file(log_text(SESSION[2:4])), PLAIN)) == [(20, 1)]


def test_actions_carry_their_detail_and_clicks_their_list_and_price(file):
    log = read_searches(file(log_text()), PLAIN)
    assert log.actions.select("action", "item_id", "detail", "price").rows() == [
        ("search", None, "destination", None),
        ("view", "1", "info", None),
        ("view", "12", "image", None),
        ("click", "12", None, 52),
        ("view", "13", "deals", None),
        ("click", "13", None, 53),
        ("filter", None, "Pool", None),
        ("view", "21", "image", None),
    ]
    assert log.actions["list_id"].drop_nulls().equals(log.lists["list_id"][:2])


def test_reversed_and_repeated_rows_change_nothing(file):
    header, *rows = log_text().splitlines()
    clean = read_searches(file(log_text()), PLAIN)
    mixed = read_searches(file("\n".join([header, *rows[::-1], rows[3]])), PLAIN)
    for table in ("lists", "impressions", "actions"):
        assert_frame_equal(getattr(mixed, table), getattr(clean, table))


def test_a_bot_of_100_000_events_on_one_page_is_read(file):
    rows = [(n, *SESSION[2 + n % 2][1:]) for n in range(100_000)]
    log = read_searches(file(log_text(rows)), PLAIN)
    assert moments(log) == [(0, 1)] * 50_000


@pytest.mark.parametrize("prices", ["51|52", "51|cheap|53"])
def test_bad_prices_are_reported_with_their_line(file, prices):
    with pytest.raises(DataError, match="line 5, column 'prices'"):
        read_searches(file(log_text().replace("55|52|53", prices, 1)), PLAIN)


def test_a_submission_and_its_answers_name_the_masked_clickout(file):
    log = read_searches(file(log_text()), PLAIN)
    written = submission(log, log.impressions.with_columns(rank=-pl.col("position")))
    assert written.rows() == [("U", "s", START + 80, 9, "12 21")]
    masked = log.lists["list_id"][-1]
    assert read_submission(written).rows() == [(masked, 1, "12"), (masked, 2, "21")]
    truth = read_ground_truth(file(log_text().replace("item,,", "item,12,")))
    answered = with_answers(log, truth.filter(list_id=masked))
    assert answered.impressions["clicked"][-2:].to_list() == [False, True]
    assert answered.lists["labelled"].all()
    with pytest.raises(DataError, match="--format table"):
        submission(answered, written)


def test_item_metadata_is_a_catalogue(file):
    catalog = read_catalog(file("item_id;properties\n5;Wi-Fi, free|Pool\n"), PLAIN)
    assert catalog["tags"].to_list() == [["Pool", "Wi-Fi, free"]]


def test_real_pages_are_drawn_alike_with_and_without_their_browsing(real_data):
    names = ("test.csv.gz", "test_at_draw.csv.gz")
    logs = [read_searches(real_data / "trivago" / name, PLAIN) for name in names]
    masked = [log.lists.filter(~pl.col("labelled")).sort("list_id") for log in logs]
    assert masked[0].height == 1328
    assert masked[0]["step"].equals(masked[1]["step"])
    later = masked[0]["step"] > 1
    assert_frame_equal(masked[0].filter(later), masked[1].filter(later))
