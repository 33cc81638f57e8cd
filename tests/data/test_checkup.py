"""``tripfit check``."""

import subprocess
import sys
from pathlib import Path

from tripfit.data.checkup import check
from tripfit.settings import ReadSettings

BOOKINGS = "Customer No;item_id;price;Nights\n1;a;1.299,50;7\n1;b;;3\n;b;5;1\n"
MAPPED = ReadSettings(columns={"user_id": "Customer No"})


def test_check_says_how_each_column_was_read_and_what_can_be_trained(file, caplog):
    checkup = check(file(BOOKINGS), None, None, MAPPED)
    report = " ".join(repr(checkup).split())
    for finding in (
        "bookings, 3 rows (utf-8 text, separated by ';')",
        "Customer No → user_id text, 1 distinct",
        "price number, 1,299.5 to 1,299.5; 1 missing",
        'Nights not read (perhaps --column days="Nights")',
        "Skipped 1 row without user_id or item_id",
        "2 bookings of 2 items by 1 traveller",
    ):
        assert finding in report
    lacks = {ability.what: ability.lacks for ability in checkup.abilities}
    assert lacks["learn budgets in money"] is None
    assert lacks["learn budgets in days"] == "no table has days"
    assert "--searches" in lacks["learn to rank result lists"]
    assert not checkup.errors
    assert not caplog.records


def test_a_fault_in_one_table_does_not_hide_the_others(file):
    catalog = file("item_id,price\na,cheap\n", "catalog.csv")
    shown = file("list_id,item_id,position,clicked\n1,a,1,1\n1,b,2,0\n", "shown.csv")
    checkup = check(file(BOOKINGS), catalog, shown, ReadSettings())
    assert '--column user_id="Customer No"' in checkup.errors[0]
    assert "line 2, column 'price'" in checkup.errors[1]
    assert "impressions, 2 rows" in repr(checkup)


def test_the_command_exits_with_2_only_if_something_must_be_put_right(file):
    command = [Path(sys.executable).with_name("tripfit"), "check", "--bookings", file(BOOKINGS)]
    wrong = subprocess.run(command, capture_output=True, text=True)
    right = subprocess.run([*command, "--column", "user_id=Customer No"], capture_output=True)
    assert (wrong.returncode, right.returncode) == (2, 0)
    assert '--column user_id="Customer No"' in wrong.stderr
    assert b"recommend trips" in right.stdout
