"""Whatever is written can be read back, and nothing else gets past the readers."""

import contextlib
import csv
import io
import tempfile
from datetime import UTC, datetime, timedelta, timezone
from pathlib import Path

import polars as pl
from hypothesis import given
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

from tripfit.data.bookings import read_bookings
from tripfit.data.dataset import read_dataset
from tripfit.data.searches import read_searches
from tripfit.errors import TripfitError
from tripfit.settings import ReadSettings

IDS = st.text("07e.-NA é€,;|\t\"'\n=", min_size=1, max_size=6).map(lambda text: f"x{text}y")
MOMENTS = st.datetimes(datetime(1990, 1, 1), datetime(2060, 1, 1)).map(
    lambda moment: moment.replace(microsecond=0, tzinfo=UTC)
)
PRICE_STYLES = [
    "{:.2f}".format,
    "${:,.2f}".format,
    lambda price: f"{price:,.2f} €".translate(str.maketrans(",.", ".,")),
    lambda price: f"EUR {price:,.2f}".translate(str.maketrans(",.", " ,")),
]
TIME_STYLES = [
    lambda moment: moment.astimezone(timezone(timedelta(hours=-3.5))).isoformat(),
    "{:%d.%m.%Y %H:%M:%S}".format,
    "{:%b %d, %Y %I:%M:%S %p}".format,
    lambda moment: str(int(moment.timestamp())),
]


@contextlib.contextmanager
def saved(content):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "table.csv")
        path.write_bytes(content)
        yield path


@given(
    rows=st.lists(st.tuples(IDS, IDS, st.integers(0, 10**9), MOMENTS), min_size=1, max_size=8),
    separator=st.sampled_from(",;\t"),
    ending=st.sampled_from(["\n", "\r\n"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    price=st.sampled_from(PRICE_STYLES),
    time=st.sampled_from(TIME_STYLES),
    above=st.sampled_from(["", "Sales report\n\n"]),
)
def test_any_export_reads_back_exactly(rows, separator, ending, encoding, price, time, above):
    text, header = io.StringIO(), ["user_id", "item_id", "price", "timestamp"]
    cells = [(user, item, price(cents / 100), time(moment)) for user, item, cents, moment in rows]
    csv.writer(text, delimiter=separator, lineterminator=ending).writerows([header, *cells])
    with saved((above + text.getvalue()).encode(encoding)) as path:
        read = read_bookings(path, ReadSettings()).select(header).rows()
    assert read == [(user, item, cents / 100, moment) for user, item, cents, moment in rows]


CELLS = st.sampled_from(
    [
        "",
        "1",
        "2",
        "0",
        "-1",
        "1e999",
        "1e30",
        "1,5",
        "a",
        '"',
        "NA",
        "2024-01-01",
        "é",
        "\r",
        "1|2",
    ]
)
HEADERS = st.sampled_from(
    [
        "user_id,item_id,price,booking_id,cancelled,timestamp",
        "list_id,item_id,position,clicked,step,own",
        "item_id,start_date,price,tags,available,own",
        "session_id,timestamp,step,reference,impressions,prices",
    ]
)


@given(HEADERS, st.lists(st.lists(CELLS, min_size=6, max_size=6), max_size=4))
def test_nonsense_is_read_or_explained_and_never_crashes(header, rows):
    with saved("\n".join([header, *map(",".join, rows)]).encode()) as path:
        for tables in ((path, None, None), (None, path, None), (None, None, path)):
            try:
                dataset = read_dataset(*tables, ReadSettings())
            except TripfitError as error:
                assert str(error).count(" ") > 5  # noqa: PT017 (either outcome is right)
            else:
                assert dataset.catalog is not None or dataset.searches is not None


SMALL = st.integers(0, 3)


@given(
    shown=st.lists(st.tuples(SMALL, SMALL, SMALL, st.booleans(), SMALL), min_size=1, max_size=14),
    done=st.lists(st.tuples(SMALL, SMALL, st.sampled_from(["click", "book", "view"])), max_size=6),
    seed=st.integers(0, 99),
)
def test_shuffled_rows_and_files_give_the_same_consistent_log(shown, done, seed):
    names = ["list_id", "item_id", "position", "clicked", "price"]
    impressions = pl.DataFrame(shown, names, orient="row").with_columns(
        session_id=0, timestamp=1_700_000_000 + pl.col("list_id") // 2
    )
    schema = {"timestamp": pl.Int64, "item_id": pl.Int64, "action": pl.String}
    actions = pl.DataFrame(done, schema, orient="row").with_columns(
        pl.col("timestamp") + 1_700_000_000, session_id=0
    )
    log = read_searches([impressions, actions], ReadSettings())
    mixed, mixed_actions = (
        t.sample(fraction=1, shuffle=True, seed=seed) for t in (impressions, actions)
    )
    again = read_searches([mixed[3:], mixed_actions, mixed[:3]], ReadSettings())
    for table in ("lists", "impressions", "actions"):
        assert_frame_equal(getattr(again, table), getattr(log, table))

    assert log.impressions["list_id"].equals(log.lists["list_id"].gather(log.list_rows))
    assert log.impressions["position"].max() == log.lists["length"].max()
    linked = log.actions.join(log.lists, on="list_id")
    assert (linked["timestamp"] >= linked["timestamp_right"]).all()
    clicks = log.impressions.filter("clicked")
    assert clicks.join(linked, on=["list_id", "item_id"], how="anti").is_empty()
