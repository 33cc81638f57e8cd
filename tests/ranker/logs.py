"""Small search logs with planted preferences, and the live side of any log."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta

import numpy as np
import polars as pl

from tripfit.data.messages import Event, Item, RankRequest
from tripfit.data.searches import read_searches
from tripfit.data.tables import IMPRESSIONS, LISTS, Dataset, attributes
from tripfit.ranker.ranker import Ranker
from tripfit.ranker.timeline import pack_event, pack_list
from tripfit.settings import ReadSettings, TrainSettings

START = datetime(2026, 3, 1, tzinfo=UTC)


def shown(lists=400, length=8, items=60, seed=0):
    """Unclicked lists of random hotels, an hour apart, each its own session."""
    random = np.random.default_rng(seed)
    number = np.repeat(np.arange(lists), length)
    item = np.concatenate([random.choice(items, length, replace=False) for _ in range(lists)])
    return pl.DataFrame(
        {
            "list_id": [f"list-{n:05}" for n in number],
            "session_id": [f"session-{n}" for n in number],
            "timestamp": [START + timedelta(hours=int(n)) for n in number],
            "item": item,
            "item_id": [f"hotel-{n}" for n in item],
            "position": np.tile(np.arange(1, length + 1), lists),
            "price": np.round(np.exp(random.normal(4.6, 0.5, len(item))), 2),
        }
    )


def click(table, utility, seed=0):
    """One click a list, by a logit choice on ``utility``."""
    noise = np.random.default_rng(seed + 1).gumbel(size=table.height)
    best = pl.col("drawn") == pl.col("drawn").max().over("list_id")
    drawn = table.with_columns(drawn=utility + pl.Series(noise))
    return drawn.with_columns(clicked=best).drop("item", "drawn")


def read(*tables):
    return read_searches(list(tables), ReadSettings())


def fit(searches, bookings=None, catalog=None, **settings):
    searches = read(searches) if isinstance(searches, pl.DataFrame) else searches
    dataset = Dataset(bookings, catalog, searches, catalog_given=catalog is not None)
    return Ranker.fit(dataset, None, TrainSettings(**settings))


def request(*items, **fields):
    """A request for items given as ids, or as their fields."""
    listed = [Item(item_id=item) if isinstance(item, str) else Item(**item) for item in items]
    return RankRequest(items=listed, **{"session_id": "live"} | fields)


def changed(searches, **tables):
    """The log with expressions applied to some of its tables."""
    edits = {name: getattr(searches, name).with_columns(edit) for name, edit in tables.items()}
    return replace(searches, **edits)


def as_request(searches, row):
    """A logged list as the request that it was, and the order in which it was shown."""
    head = searches.lists.row(row, named=True)
    rows = searches.impressions[searches.offsets[row] : searches.offsets[row + 1]]
    own, shared = attributes(rows, IMPRESSIONS), attributes(searches.lists, LISTS)
    items = [
        {"attributes": {name: item[name] for name in reversed(own)}}
        | {name: item[name] for name in ("item_id", "price", "days")}
        for item in rows.to_dicts()
    ]
    fields = ("session_id", "user_id", "timestamp", "step", "check_in", "sort")
    context = {name: head[name] for name in ("destination", *shared)}
    asked = request(*items, context=context, **{name: head[name] for name in fields})
    return asked, rows["position"].arg_sort().to_list()


def history_of(searches, row, seed=0):
    """What a store would hand over for a list, later records too, in no particular order."""
    head, numbered = searches.lists.row(row, named=True), searches.lists.with_row_index()
    by_then = (pl.col("timestamp") < head["timestamp"]) | (
        (pl.col("timestamp") == head["timestamp"])
        & (pl.col("step").fill_null(-1) <= (-1 if head["step"] is None else head["step"]))
    )
    theirs = pl.col("user_id").is_in([head["user_id"]])
    sessions = {head["session_id"]}
    for table in (searches.lists, searches.actions):
        sessions |= set(table.filter(theirs, by_then)["session_id"].drop_nulls())
    related = pl.col("session_id").is_in(list(sessions)) | (theirs & pl.col("session_id").is_null())
    packed = [
        pack_list(*as_request(searches, other)) for other in numbered.filter(related)["index"]
    ]
    packed += [pack_event(Event(**event)) for event in searches.actions.filter(related).to_dicts()]
    np.random.default_rng(seed).shuffle(packed)
    return b"".join(packed)
