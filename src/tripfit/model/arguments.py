"""What Python callers pass to a model, as the types that the library works with."""

import os
from collections.abc import Iterable, Mapping
from contextlib import suppress
from datetime import UTC, date, datetime
from numbers import Integral
from pathlib import Path
from typing import Any, cast

import polars as pl
from msgspec import Struct
from msgspec.structs import replace

from tripfit.data.journal import counted
from tripfit.data.messages import Event, EventBatch, Item, RankRequest, parse
from tripfit.data.queries import read_queries
from tripfit.data.sources import TABLES, Source, extension
from tripfit.data.values import as_text
from tripfit.errors import DataError, SettingsError, did_you_mean
from tripfit.model.options import builtin, checked
from tripfit.progress import notices
from tripfit.ranker.timeline import pack_event
from tripfit.recommender.candidates import Filters
from tripfit.settings import ReadSettings

#: One id, several, or a data frame or file with a ``user_id`` column.
type Users = str | int | Iterable[str | int] | pl.DataFrame | os.PathLike[str]
#: Dicts with the fields that HTTP takes, or a data frame with a row for each.
type Rows = Iterable[Any] | pl.DataFrame | None

_ID_FIELDS = (
    "item_id",
    "user_id",
    "session_id",
    "supplier_id",
    "booking_id",
    "event_id",
    "list_id",
)
_DAYS = ("depart_from", "depart_to", "today", "check_in")
_NAMELESS_SESSION = "session"


def as_id(value: object) -> str:
    """An id as text. A whole number is the id that a file would spell the same way."""
    if isinstance(value, Iterable) and not isinstance(value, str):
        raise DataError(f"An id is text or a number, not a {type(value).__name__}.")
    if _is_missing(value):
        raise DataError(f"An id is missing: it is {value!r}. Leave it out, or give any text.")
    return str(int(value)) if isinstance(value, float) and value.is_integer() else str(value)


def as_queries(users: Users | None, reading: ReadSettings) -> pl.DataFrame | None:
    """A row for each traveller asked about; ``None`` stands for everyone."""
    if users is None:
        return None
    if _is_table(users):
        queries = read_queries(cast(Source, users), reading)
    else:
        named = users if isinstance(users, pl.Series) else pl.Series(as_ids(users), dtype=pl.String)
        ids = as_text(named)
        if ids.has_nulls():
            raise DataError("A traveller's id is empty. Leave it out, or give any text.")
        queries = ids.to_frame("user_id")
    distinct = queries.unique(maintain_order=True) if queries.height > 1 else queries
    if repeats := queries.height - distinct.height:
        notices.warning(f"Skipped {counted(repeats, 'repeat')} of a request for one traveller.")
    return distinct


def as_length(k: object) -> int:
    """The length of a list."""
    if not isinstance(k, Integral):
        raise SettingsError(f"k is {k!r}. Give a whole number.")
    return int(k)


def as_ids(ids: object) -> list[str]:
    """One id or several, as a list of text."""
    several = isinstance(ids, Iterable) and not isinstance(ids, str | Mapping)
    return [as_id(each) for each in (ids if several else [ids])]  # type: ignore[attr-defined]


def as_filters(conditions: Mapping[str, Any]) -> Filters:
    """Check keyword filters. Dates may be ISO text, and a list of one may be that one."""
    given = {name: value for name, value in conditions.items() if value is not None}
    for name in given.keys() & {"tags", "only", "exclude"}:
        given[name] = as_ids(given[name])
    return checked(Filters, {name: _plain(name, value) for name, value in given.items()})


def as_events(events: Rows) -> list[Event]:
    """Check events as HTTP does."""
    return parse(EventBatch, {"events": _records(events, Event)}).events


def as_visit(items: Rows, events: Rows, **fields: Any) -> tuple[RankRequest, bytes]:
    """A list to rank, and its history. Events that give no time happened just now, in order."""
    happened = as_events(events)
    sessions = [event.session_id for event in happened if event.session_id]
    fields["session_id"] = fields.get("session_id") or (sessions or [_NAMELESS_SESSION])[-1]
    listed = [row if isinstance(row, Mapping | Item) else {"item_id": row} for row in _each(items)]
    request = parse(RankRequest, {**_record(fields, RankRequest), "items": _records(listed, Item)})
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


def _is_table(users: Users) -> bool:
    if isinstance(users, str):
        return extension(Path(users)) in TABLES and Path(users).is_file()
    return isinstance(users, os.PathLike) or hasattr(users, "columns")


def _each(rows: Any) -> list[Any]:
    if rows is None:
        return []
    if isinstance(rows, Mapping | str):
        raise DataError(f"Expected a list, not a {type(rows).__name__}. Put it in [brackets].")
    if isinstance(rows, pl.DataFrame):
        return rows.to_dicts()
    return rows.to_dict("records") if hasattr(rows, "columns") else list(rows)


def _records(rows: Rows, kind: type[Struct]) -> list[Any]:
    return [_record(row, kind) if isinstance(row, Mapping) else row for row in _each(rows)]


def _record(row: Mapping[str, Any], kind: type[Struct]) -> dict[str, Any]:
    fields = kind.__struct_fields__
    for name in row:
        if name not in fields:
            hint = did_you_mean(str(name), fields) or f" It takes {', '.join(fields)}."
            raise DataError(f"{kind.__name__} has no field {name!r}.{hint}")
    return {name: _plain(name, value) for name, value in row.items() if not _is_missing(value)}


def _plain(name: str, value: Any) -> Any:
    """A field's value as JSON would bring it. As in a table, a time with no offset is UTC."""
    value = builtin(value)
    if name in _ID_FIELDS:
        return as_id(value)
    if name in _DAYS:
        return _day(name, value)
    if isinstance(value, Mapping):
        return {key: builtin(each) for key, each in value.items() if not _is_missing(each)}
    if name == "timestamp" and isinstance(value, str):
        with suppress(ValueError):  # the message's own check says what is wrong
            value = datetime.fromisoformat(value)
    return value.replace(tzinfo=value.tzinfo or UTC) if isinstance(value, datetime) else value


def _day(name: str, value: object) -> date:
    try:
        return datetime.fromisoformat(str(value)).date()
    except ValueError:
        raise SettingsError(f"{name} is {value!r}. Write a day as 2025-06-30.") from None


def _is_missing(value: object) -> bool:
    """None, or pandas' words for it: NaN, NaT and NA, which do not equal themselves."""
    return value is None or str(value == value) in ("False", "<NA>")
