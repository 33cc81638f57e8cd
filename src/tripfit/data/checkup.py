"""What was read and how, what is wrong, and what the data can train, before any training."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from textwrap import indent

import polars as pl

from tripfit.data.bookings import load_bookings
from tripfit.data.catalog import load_catalog
from tripfit.data.dataset import combine, given
from tripfit.data.journal import Journal, TableNote, counted
from tripfit.data.searches import load_searches
from tripfit.data.sources import Source
from tripfit.data.tables import Dataset, Searches
from tripfit.errors import TripfitError
from tripfit.progress import notices, task
from tripfit.settings import ReadSettings


@dataclass(frozen=True)
class Ability:
    """Something that tripfit can do, given the right data."""

    what: str
    #: What the data lacks for it, if anything.
    lacks: str | None


@dataclass(repr=False)
class Checkup:
    """The findings of ``check``. Print it to read them."""

    tables: list[TableNote]
    #: What stops the data from being read. There is at most one for each table.
    errors: list[str] = field(default_factory=list)
    #: What was skipped, merged or assumed.
    notes: list[str] = field(default_factory=list)
    facts: list[str] = field(default_factory=list)
    abilities: list[Ability] = field(default_factory=list)

    def findings(self) -> list[tuple[str, list[str]]]:
        """All but the errors, as headings and their lines."""
        can = [ability.what for ability in self.abilities if not ability.lacks]
        cannot = [f"{each.what}: {each.lacks}" for each in self.abilities if each.lacks]
        sections = [
            *((table.heading(), table.lines()) for table in self.tables),
            ("In all", self.facts),
            ("Skipped, merged or assumed", self.notes),
            ("This data can", can),
            ("It cannot", cannot),
        ]
        return [(heading, lines) for heading, lines in sections if lines]

    def __repr__(self) -> str:
        sections = [*self.findings(), ("To put right", self.errors)]
        bodies = ((heading, "\n".join(lines)) for heading, lines in sections if lines)
        return "\n\n".join(f"{heading}\n{indent(body, '  ')}" for heading, body in bodies)


def check(
    bookings: Source | None,
    catalog: Source | None,
    searches: Source | None,
    settings: ReadSettings,
) -> Checkup:
    """Read the tables as training would. A fault in one does not hide those in the others."""
    journal = Journal(settings, describes=True)
    checkup = Checkup(journal.tables)

    def attempt[Read](step: Callable[[], Read]) -> Read | None:
        try:
            return step()
        except TripfitError as error:
            if str(error) not in checkup.errors:
                checkup.errors.append(str(error))
            return None

    with task("Checking"), _notices_into(checkup.notes):
        booked = attempt(lambda: load_bookings(bookings, journal) if given(bookings) else None)
        items = attempt(lambda: load_catalog(catalog, journal) if given(catalog) else None)
        log = attempt(lambda: load_searches(searches, journal) if given(searches) else None)
        dataset = None if checkup.errors else attempt(lambda: combine(booked, items, log, journal))
    if dataset is not None:
        checkup.facts = list(_facts(dataset))
        checkup.abilities = [*_from_bookings(dataset), *_from_searches(dataset.searches)]
    return checkup


@contextmanager
def _notices_into(lines: list[str]) -> Iterator[None]:
    def keep(record: logging.LogRecord) -> bool:
        lines.append(record.getMessage())
        return False

    level = notices.level
    notices.addFilter(keep)
    notices.setLevel(logging.INFO)
    try:
        yield
    finally:
        notices.removeFilter(keep)
        notices.setLevel(level)


def _facts(dataset: Dataset) -> Iterator[str]:
    if (bookings := dataset.bookings) is not None:
        yield (
            f"{counted(bookings.height, 'booking')} of "
            f"{counted(bookings['item_id'].n_unique(), 'item')} by "
            f"{counted(bookings['user_id'].n_unique(), 'traveller')}, "
            f"{_returning(bookings):,} of whom booked more than one item"
        )
    if dataset.catalog is not None and dataset.catalog_given:
        yield f"{counted(dataset.catalog['item_id'].n_unique(), 'item')} in the catalogue"
    if (log := dataset.searches) is not None:
        clicks, booked = log.impressions.select("clicked", "booked").sum().row(0)
        yield (
            f"{counted(log.lists.height, 'list')} with "
            f"{counted(log.impressions.height, 'impression')}, {clicks:,} clicked and "
            f"{booked:,} booked, and {counted(log.actions.height, 'action')}"
        )


def _returning(bookings: pl.DataFrame) -> int:
    items = bookings.group_by("user_id").agg(pl.n_unique("item_id"))
    return int((items["item_id"] > 1).sum())


def _ability(what: str, possible: object, lacks: str) -> Ability:
    return Ability(what, None if possible else lacks)


def _from_bookings(dataset: Dataset) -> list[Ability]:
    bookings, catalog = dataset.bookings, dataset.catalog
    if bookings is None or catalog is None or bookings.is_empty():
        return [Ability("recommend trips and learn budgets", "there are no bookings (--bookings)")]

    def has(*names: str) -> bool:
        tables = (bookings, catalog)
        return any(table[name].count() for table in tables for name in names if name in table)

    described = dataset.catalog_given and has("price", "destination", "tags", "description", "name")
    return [
        Ability("recommend trips", None),
        _ability("learn taste", _returning(bookings), "no traveller booked two different items"),
        _ability("learn budgets in money", has("price"), "no table has a price"),
        _ability("learn budgets in days", has("days"), "no table has days"),
        _ability(
            "follow trends, and be tested on later bookings",
            has("timestamp"),
            "the bookings have no timestamp",
        ),
        _ability("filter by destination", has("destination"), "no table has a destination"),
        _ability(
            "recommend items that nobody has booked",
            described,
            "no catalogue describes them (--catalog)",
        ),
    ]


def _from_searches(log: Searches | None) -> list[Ability]:
    learn = "learn to rank result lists"
    if log is None:
        return [Ability(learn, "there are no searches (--searches)")]
    shown, lists = log.impressions, log.lists
    if not shown["clicked"].any():
        return [Ability(learn, "no impression is marked as clicked")]
    if not shown["position"].count():
        return [Ability(learn, "the impressions have no position")]
    timed = lists["timestamp"].count() or lists["step"].count()
    sessions = lists["session_id"].is_duplicated().any() or log.actions["list_id"].has_nulls()
    return [
        _ability(learn, (lists["length"] > 1).any(), "every list has only one item"),
        _ability(
            "use what a visitor did earlier",
            timed and sessions,
            "that takes a session_id, and a timestamp or step",
        ),
        _ability(
            "weigh bookings above clicks",
            shown["booked"].any(),
            "no impression is marked as booked",
        ),
        _ability(
            "trade relevance for revenue",
            shown["margin"].count() or shown["bid"].count(),
            "the impressions have no margin or bid",
        ),
        _ability(
            "estimate another policy offline",
            shown["propensity"].count(),
            "the impressions have no propensity",
        ),
    ]
