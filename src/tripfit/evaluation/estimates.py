"""What the three estimates share: the outcomes that they count, and the shape of an answer."""

import math
from typing import Literal, get_args

import msgspec
import polars as pl
from msgspec import Struct

from tripfit.data.arrays import Doubles
from tripfit.data.tables import Searches
from tripfit.errors import DataError, SettingsError, did_you_mean
from tripfit.evaluation.results import Finding
from tripfit.market.policy import Policy
from tripfit.metrics import Interval
from tripfit.progress import notices

Outcome = Literal["clicks", "bookings", "revenue"]
OUTCOMES: tuple[Outcome, ...] = get_args(Outcome)

#: With fewer rows, or fewer clicks or bookings among them, a 95% interval is not one.
LEAST_ROWS = 100
LEAST_POSITIVES = 20

FIXED_BIDS = "Bids are taken as fixed. Suppliers may answer a new policy by changing theirs."


class Estimate(Struct, kw_only=True):
    """An answer of ``tripfit estimate``. Its JSON is its fields, with null for NaN."""

    #: The verdict first.
    findings: list[Finding]
    #: What the figures assume.
    notes: list[str]
    simulated: bool

    def table(self) -> pl.DataFrame:
        """The figures as text, for a terminal or a page."""
        raise NotImplementedError

    def checks(self) -> list[str]:
        """How far the log can be trusted, in sentences."""
        return []

    def to_json(self) -> str:
        return msgspec.json.format(msgspec.json.encode(self).decode()) + "\n"

    def __repr__(self) -> str:
        findings = [f"{finding.headline} {finding.detail}".strip() for finding in self.findings]
        with pl.Config(
            tbl_formatting="NOTHING",
            tbl_hide_column_data_types=True,
            tbl_hide_dataframe_shape=True,
            tbl_rows=-1,
            tbl_cols=-1,
            tbl_width_chars=200,
            fmt_str_lengths=60,
        ):
            return "\n".join([*findings, str(self.table())])


def cell(figure: Interval | float | None, form: str) -> str:
    """Blank for what is not known, as of an arm that has no visitors."""
    value = figure.value if isinstance(figure, Interval) else figure
    return "" if value is None or math.isnan(value) else format(figure, form)


def one_of(name: str, given: str, known: tuple[str, ...]) -> None:
    """Refuse a value of the option ``name`` that is not ``known``."""
    if given not in known:
        nearest = did_you_mean(given, known)
        raise SettingsError(f"{name} is one of {', '.join(known)}; not {given!r}.{nearest}")


def numbers(rows: pl.DataFrame, column: pl.Expr) -> Doubles:
    """The column as an array, with NaN for null."""
    return rows.select(column.cast(pl.Float64)).to_series().to_numpy()


def visitors() -> pl.Expr:
    """A number for each list's visitor: its user, or else its session, or else itself alone."""
    return pl.coalesce("user_id", "session_id", "list_id").rank("dense")


def ranked_lists(searches: Searches) -> tuple[pl.Expr, list[str]]:
    """Whether a row's list is one that the ranker orders, and a note on those that are not.

    A recommendation is chosen from the whole catalogue, of which the log has only what was shown.
    """
    others = searches.servings.filter(route="recommend").join(searches.lists, on="list_id")
    notes = [f"{others.height:,} lists of recommendations are left out."] if others.height else []
    return ~pl.col("list_id").is_in(others["list_id"].implode()), notes


def margin(policy: Policy) -> pl.Expr:
    """What a booking earns: the item's margin, or else the policy's commission on its price."""
    return pl.coalesce("margin", policy.commission * pl.col("price"), 0.0)


def amount(outcome: Outcome, policy: Policy, *, expected: bool = False) -> pl.Expr:
    """The outcome of each impression: as logged, or as the model expects once it is looked at."""
    names = ("relevance", "booking_probability") if expected else ("clicked", "booked")
    clicks, bookings = (pl.col(name).cast(pl.Float64).fill_null(0) for name in names)
    revenue = bookings * margin(policy) + clicks * pl.col("bid").fill_null(0)
    return {"clicks": clicks, "bookings": bookings, "revenue": revenue}[outcome]


def known(searches: Searches, outcome: Outcome) -> pl.Expr:
    """Whether a list is old enough for the outcome to be known.

    A recent list is labelled only if it has a click, so counting those would overstate clicks.
    """
    recent = searches.servings.filter("is_recent")["list_id"].implode()
    clicks = pl.col("labelled").fill_null(False) & ~pl.col("list_id").is_in(recent)
    return clicks if outcome == "clicks" else clicks & pl.col("settled").fill_null(False)


def with_lists(rows: pl.DataFrame, searches: Searches, **columns: pl.Expr) -> pl.DataFrame:
    """Give each of the log's impressions these values of its list."""
    lists = searches.lists.select("list_id", **columns)
    return rows.join(lists, on="list_id", how="left", maintain_order="left")


def only_known(rows: pl.DataFrame, outcome: Outcome) -> pl.DataFrame:
    """The impressions whose column ``known`` is true. The others are counted to the user."""
    kept = rows.filter("known")
    if kept.is_empty():
        raise unknown_outcome(outcome)
    if unknown := rows["list_id"].n_unique() - kept["list_id"].n_unique():
        notices.warning(f"Left out {unknown:,} lists whose {outcome} are not known yet.")
    return kept


def unknown_outcome(outcome: Outcome) -> DataError:
    """The error for a log that says nothing of the outcome."""
    return DataError(
        f"No list in the log has known {outcome}. It needs clicked and booked columns; in the "
        "service's log, clicks are known once it has gone on for a minute, and bookings once the "
        "booking window has passed."
    )
