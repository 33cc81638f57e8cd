"""Tables on a terminal of any width."""

from datetime import date

import polars as pl
import pytest
from rich.cells import cell_len

from tripfit.cli.frames import lines

LISTS = pl.DataFrame(
    {
        "user_id": ["u1", "u1", "stranger"],
        "rank": [1, 2, 1],
        "item_id": ["tour-00042", "tour-7", "tour-7"],
        "score": [1.25, -0.001, 0.5],
        "name": ["Grand tour of the Amalfi coast and Capri", "東京 and Kyoto", "東京 and Kyoto"],
        "destination": ["Amalfi", "Japan", "Japan"],
        "price": [1299.0, 3400.0, 3400.0],
        "start_date": [date(2030, 5, 1)] * 3,
        "reason": ["Also booked by travellers who chose Rome; within your usual budget"] * 3,
        "fallback": [None, None, "popular"],
    }
)


def shown(frame, width):
    return [line.plain for line in lines(frame, width)]


@pytest.mark.parametrize("width", [40, 60, 80, 120, 200])
def test_a_table_fits_and_breaks_no_word(width):
    text = shown(LISTS, width)
    assert max(map(cell_len, text)) <= width
    words = {"stranger", "tour-00042", "destination", "2030-05-01", "1,299", "travellers", "Capri"}
    assert words <= set(" ".join(text).split())
    assert "popular" in " ".join(text)


def test_a_wide_terminal_has_a_line_for_each_row():
    assert len(shown(LISTS, 200)) == 1 + LISTS.height


def test_a_narrow_terminal_names_each_traveller_above_their_list():
    text = shown(LISTS, 80)
    assert text[1] == "u1"
    assert text.count("u1") == text.count("stranger (fallback: popular)") == 1


def test_columns_that_are_left_over_follow_beside_the_first():
    terms = pl.DataFrame({"item_id": ["a"], **{f"term_number_{n}": [n + 0.5] for n in range(8)}})
    headers = [line.split() for line in shown(terms, 80) if line.startswith("item_id")]
    assert len(headers) == 2
    assert [name for header in headers for name in header[1:]] == terms.columns[1:]
