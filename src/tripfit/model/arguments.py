"""What Python callers pass to a model, as the types that the library works with."""

import os
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime
from typing import Any, cast

import polars as pl
from msgspec.structs import replace

from tripfit.data.messages import Event, EventBatch, RankRequest, parse
from tripfit.data.queries import read_queries
from tripfit.data.sources import Source
from tripfit.data.values import as_text
from tripfit.errors import DataError
from tripfit.model.options import checked
from tripfit.ranker.timeline import pack_event
from tripfit.recommender.candidates import Filters
from tripfit.settings import ReadSettings

#: One id, several, or a data frame or ``Path`` with a ``user_id`` column.
Users = str | int | Iterable[str | int] | pl.DataFrame | os.PathLike[str]
#: Dicts with the fields that HTTP takes, or a data frame with a row for each.
Rows = Iterable[Any] | pl.DataFrame

_ID_FIELDS = ("item_id", "user_id", "session_id", "supplier_id", "booking_id", "event_id")
_NAMELESS_SESSION = "session"


def as_id(value: object) -> str:
    """An id as text. A whole number is the id that a file would spell the same way."""
    return str(int(value)) if isinstance(value, float) and value.is_integer() else str(value)


def as_queries(users: Users | None, reading: ReadSettings) -> pl.DataFrame | None:
    """A row for each traveller asked about; ``None`` stands for everyone."""
    if users is None:
        return None
    if isinstance(users, os.PathLike) or hasattr(users, "columns"):
        return read_queries(cast(Source, users), reading)
    if isinstance(users, pl.Series):
        return as_text(users).to_frame("user_id")
    return pl.Series("user_id", as_ids(users), pl.String).to_frame()


def as_ids(ids: object) -> list[str]:
    """One id or several, as a list of text."""
    several = isinstance(ids, Iterable) and not isinstance(ids, str)
    return [as_id(each) for each in (ids if several else [ids])]  # type: ignore[attr-defined]


def as_filters(conditions: Mapping[str, Any]) -> Filters:
    """Check keyword filters. Dates may be ISO text, and a list of one may be that one."""
    given = {name: value for name, value in conditions.items() if value is not None}
    for name in given.keys() & {"tags", "only", "exclude"}:
        given[name] = as_ids(given[name])
    return checked(Filters, {name: _plain(value) for name, value in given.items()})


def as_events(events: Rows) -> list[Event]:
    """Check events as HTTP does."""
    return parse(EventBatch, {"events": _records(events)}).events


def as_visit(items: Rows, events: Rows, **fields: Any) -> tuple[RankRequest, bytes]:
    """A list to rank, and its history. Events that give no time happened just now, in order."""
    happened = as_events(events)
    sessions = [event.session_id for event in happened if event.session_id]
    fields["session_id"] = fields.get("session_id") or (sessions or [_NAMELESS_SESSION])[-1]
    listed = [{"item_id": row} if isinstance(row, str | int) else row for row in _each(items)]
    request = parse(RankRequest, {**_records([fields])[0], "items": _records(listed)})
    times = [event.timestamp for event in happened if event.timestamp]
    now = request.timestamp or max(times, default=datetime.now(UTC))
    history = b"".join(
        pack_event(
            replace(
                event,
                session_id=event.session_id or request.session_id,
                timestamp=event.timestamp or now,
                step=index if event.step is None else event.step,
            )
        )
        for index, event in enumerate(happened)
    )
    if request.step is None:
        last = max([len(happened), *(event.step or 0 for event in happened)])
        request = replace(request, step=last + 1)
    return replace(request, timestamp=now), history


def _each(rows: Any) -> list[Any]:
    if isinstance(rows, Mapping | str):
        raise DataError(f"Expected a list, not a {type(rows).__name__}. Put it in [brackets].")
    if isinstance(rows, pl.DataFrame):
        return rows.to_dicts()
    return rows.to_dict("records") if hasattr(rows, "columns") else list(rows)


def _records(rows: Rows) -> list[Any]:
    return [_record(row) if isinstance(row, Mapping) else row for row in _each(rows)]


def _record(row: Mapping[str, Any]) -> dict[str, Any]:
    known = {name: _plain(value) for name, value in row.items() if value is not None}
    # NaN, which is how pandas spells "missing", is the one value that differs from itself.
    known = {name: value for name, value in known.items() if value == value}
    return known | {name: as_id(known[name]) for name in known.keys() & _ID_FIELDS}


def _plain(value: Any) -> Any:
    """NumPy's and pandas' scalars as Python's own."""
    if hasattr(value, "to_pydatetime"):
        return value.to_pydatetime()
    return value.item() if hasattr(value, "item") else value
