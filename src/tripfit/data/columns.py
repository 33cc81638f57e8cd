"""The columns that each kind of table may have, and how a file's headers are matched to them."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from functools import lru_cache

from tripfit.errors import DataError, SettingsError, did_you_mean


@dataclass(frozen=True)
class Layout:
    """A kind of table."""

    name: str
    needs: tuple[str, ...]
    may_have: tuple[str, ...] = ()
    #: A column that marks a table as some other kind.
    never: str | None = None

    @property
    def columns(self) -> tuple[str, ...]:
        return self.needs + self.may_have


def _layout(name: str, needs: str, may_have: str = "", never: str | None = None) -> Layout:
    return Layout(name, tuple(needs.split()), tuple(may_have.split()), never)


_ITEM = "name destination tags description product_id margin supplier_id"
_SHOWN = (
    "position input_position clicked booked timestamp step session_id user_id price days currency "
    "destination check_in sort randomised arm target_propensity margin bid supplier_id available"
)
BOOKING_TABLE = _layout(
    "bookings",
    "user_id item_id",
    f"timestamp price days rating party_size start_date booking_id cancelled currency {_ITEM}",
)
CANCELLATION_TABLE = _layout("cancellations", "booking_id cancelled")
CATALOG_TABLE = _layout("catalog", "item_id", f"price days start_date available currency {_ITEM}")
USER_TABLE = _layout("users", "user_id", "destination max_price max_days")
IMPRESSION_TABLE = _layout("impressions", "list_id item_id", f"propensity {_SHOWN}")
SINGLE_IMPRESSION_TABLE = _layout("single impressions", "item_id propensity", _SHOWN)
ACTION_TABLE = _layout(
    "actions",
    "session_id action",
    "timestamp step item_id user_id detail list_id event_id price days currency",
    never="clicked",
)
TRIVAGO_LOG = _layout(
    "trivago log",
    "user_id session_id timestamp step action_type reference impressions prices",
    "platform city device current_filters",
)
GROUND_TRUTH = _layout(
    "ground truth", "session_id timestamp step reference impressions prices", "user_id"
)
SUBMISSION = _layout("submission", "session_id timestamp step item_recommendations")
LIST_RANKINGS = _layout("ranked lists", "list_id item_id", "rank score")
USER_RANKINGS = _layout("recommendations", "user_id item_id", "rank score")
EXPEDIA_LOG = _layout("Expedia log", "srch_id prop_id")

#: Other people's layouts, whose headers are what they are.
_FIXED = (TRIVAGO_LOG, GROUND_TRUTH, SUBMISSION, EXPEDIA_LOG)
_MAPPABLE = (
    BOOKING_TABLE,
    CATALOG_TABLE,
    USER_TABLE,
    IMPRESSION_TABLE,
    ACTION_TABLE,
    LIST_RANKINGS,
    USER_RANKINGS,
)

_AMERICAN = {"cancelled": "canceled", "randomised": "randomized"}
#: Words that other systems use for tripfit's columns. They only ever feed a suggestion.
_SYNONYMS = {
    "user_id": "user customer client traveller traveler guest visitor member account kunde email",
    "item_id": "item tour package hotel property prop product trip sku listing reise",
    "list_id": "list search srch query request ranking",
    "session_id": "session visit",
    "action": "action event type",
    "timestamp": "timestamp time date datetime created datum",
    "price": "price amount paid cost fare total preis prix",
    "days": "days nights duration length dauer",
    "max_price": "budget price",
    "max_days": "days nights duration",
    "party_size": "party pax passengers guests persons adults",
    "destination": "destination city country region resort",
    "start_date": "departure depart start",
    "cancelled": "cancelled canceled status storniert",
    "position": "position pos rank slot",
    "clicked": "clicked click",
    "booked": "booked purchased converted",
    "propensity": "propensity pscore",
}


@lru_cache(maxsize=4096)  # the service calls it for every attribute of every item
def normalise(header: str) -> str:
    """``Star Rating`` → ``star_rating``."""
    return "_".join(re.findall(r"[^\W_]+", header.lower()))


def squash(header: str) -> str:
    """What is left of a header without its case, spacing and punctuation."""
    return normalise(header).replace("_", "")


def mappings_for(layout: Layout, mappings: dict[str, str]) -> list[tuple[str, str]]:
    """The (column, header) pairs that apply. ``catalog.item_id`` is stronger than ``item_id``."""
    known = {name for table in _MAPPABLE for name in table.columns}
    known |= {f"{table.name}.{name}" for table in _MAPPABLE for name in table.columns}
    if unknown := sorted(mappings.keys() - known):
        hint = did_you_mean(unknown[0], known) or ' Write it as --column user_id="Customer No".'
        raise SettingsError(f"--column: tripfit has no column {unknown[0]!r}.{hint}")
    return [
        (name, mappings[key])
        for prefix in (f"{layout.name}.", "")
        for name in layout.columns
        if (key := prefix + name) in mappings
    ]


def match(headers: Sequence[str], layout: Layout, mappings: dict[str, str]) -> dict[str, int]:
    """The index of the header that holds each of the layout's columns."""
    index_of = {squash(header): index for index, header in enumerate(headers)}
    found: dict[str, int] = {}
    for name, header in mappings_for(layout, mappings):
        if squash(header) in index_of:
            found.setdefault(name, index_of[squash(header)])
    mapped = set(found.values())
    for name in layout.columns:
        index = index_of.get(squash(name), index_of.get(_AMERICAN.get(name, name)))
        if index is not None and index not in mapped:
            found.setdefault(name, index)
    return found


def find_header(
    rows: Sequence[Sequence[str]], layouts: Sequence[Layout], mappings: dict[str, str]
) -> int:
    """The first row that names most of the needed columns or, if none does, the first full one."""
    wanted = {squash(name) for layout in layouts for name in layout.needs}
    wanted |= {squash(header) for header in mappings.values()}
    named = [len(wanted.intersection(map(squash, row))) for row in rows]
    scores = named if any(named) else [min(sum(map(bool, row)), 3) for row in rows]
    return scores.index(max(scores))


def fitting(
    headers: Sequence[str], layouts: Sequence[Layout], mappings: dict[str, str]
) -> Layout | None:
    """The first of ``layouts`` whose needed columns are all there."""
    names = set(map(squash, headers))
    for layout in layouts:
        excluded = layout.never and squash(mappings.get(layout.never, layout.never)) in names
        # Bookings whose ids go by other headers must not pass for a list of cancellations.
        excluded = excluded or (layout is CANCELLATION_TABLE and _names_an_id(headers))
        if not excluded and match(headers, layout, mappings).keys() >= set(layout.needs):
            return layout
    return None


def recognise(
    name: str, headers: Sequence[str], layouts: Sequence[Layout], mappings: dict[str, str]
) -> Layout:
    """The layout that fits. Lacking one, say what the nearest lacks, and where it probably is."""
    if layout := fitting(headers, layouts, mappings):
        return layout
    found = {layout: match(headers, layout, mappings) for layout in layouts}
    candidates = [
        layout
        for layout in layouts
        if layout not in (*_FIXED, CANCELLATION_TABLE)
        and not found[layout].keys() >= set(layout.needs)
    ] or layouts
    nearest = max(candidates, key=lambda layout: _nearness(layout, headers, found[layout]))
    missing = [column for column in nearest.needs if column not in found[nearest]]
    free = [header for i, header in enumerate(headers) if i not in found[nearest].values()]
    options = [
        f'--column {column}="{_likely_header(column, free) or "ITS HEADER"}"' for column in missing
    ]
    shown = ", ".join(repr(header[:40]) for header in headers[:30] if header)
    raise DataError(
        f"{name} has no column {' or '.join(missing)}, which {nearest.name} must have. "
        f"Its columns are {shown}. Try {' '.join(options)}"
    )


def suggestions(columns: Iterable[str], headers: Sequence[str]) -> dict[str, str]:
    """For each header that probably holds one of ``columns``, the option that says so."""
    options: dict[str, str] = {}
    for column in columns:
        if header := _likely_header(column, [each for each in headers if each not in options]):
            options[header] = f'--column {column}="{header}"'
    return options


def _names_an_id(headers: Sequence[str]) -> bool:
    others = [header for header in headers if squash(header) not in ("bookingid", "cancelled")]
    return any(_likely_header(column, others) for column in BOOKING_TABLE.needs)


def _nearness(layout: Layout, headers: Sequence[str], found: dict[str, int]) -> tuple[int, int]:
    """First, how few needed columns have not even a likely header; then how many columns match."""
    free = [header for index, header in enumerate(headers) if index not in found.values()]
    hopeless = [
        name for name in layout.needs if name not in found and not _likely_header(name, free)
    ]
    return -len(hopeless), len(found)


def _likely_header(column: str, headers: Iterable[str]) -> str | None:
    synonyms = _SYNONYMS.get(column, "").split()

    def likeness(header: str) -> float:
        words = normalise(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", header)).split("_")
        related = any(
            word == synonym or (len(synonym) > 4 and word.startswith(synonym))
            for word in words
            for synonym in synonyms
        )
        is_key = not {"id", "no", "nr", "number", "code", "ref", "key"}.isdisjoint(words)
        spelling = SequenceMatcher(None, squash(column), squash(header[:100])).ratio()
        return related + spelling + 0.5 * related * is_key * (1 if column.endswith("_id") else -1)

    best = max(headers, key=likeness, default=None)
    return best if best is not None and likeness(best) >= 0.85 else None
