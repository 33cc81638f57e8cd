"""A simulated market as the files that an agency would export."""

import shutil
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl

from tripfit import progress
from tripfit.errors import SettingsError
from tripfit.simulation.logs import Log
from tripfit.simulation.market import ITEMS, SESSIONS, TRAVELLERS, Market, check_sizes

_BOOKING_COLUMNS = (
    "booking_id", "user_id", "item_id", "timestamp", "price", "days", "party_size", "start_date",
)  # fmt: skip
_LIST_COLUMNS = (
    "list_id", "session_id", "user_id", "timestamp", "destination", "check_in", "device", "sort",
    "randomised",
)  # fmt: skip
_OUTPUTS = ("bookings.parquet", "catalog.parquet", "searches", "truth")
_MARK = {"tripfit": "simulated"}


@dataclass(frozen=True)
class Simulated:
    """Where the files are, and how much is in them."""

    folder: Path
    n_bookings: int
    n_lists: int
    n_impressions: int
    n_actions: int

    @property
    def bookings(self) -> Path:
        return self.folder / "bookings.parquet"

    @property
    def catalog(self) -> Path:
        return self.folder / "catalog.parquet"

    @property
    def searches(self) -> Path:
        return self.folder / "searches"

    def __str__(self) -> str:
        return (
            f"Simulated {self.n_bookings:,} bookings, and {self.n_lists:,} result lists with "
            f"{self.n_impressions:,} impressions and {self.n_actions:,} actions, in {self.folder}"
        )


def simulate(
    out: str | PathLike[str],
    *,
    travellers: int = TRAVELLERS,
    items: int = ITEMS,
    sessions: int = SESSIONS,
    bookings: int | None = None,
    seed: int = 0,
) -> Simulated:
    """Write ``bookings.parquet``, ``catalog.parquet``, ``searches/`` and ``truth/`` into ``out``.

    ``bookings`` counts those made outside the sessions, by default four a traveller. An earlier
    simulation in ``out`` is replaced; anything else under those names is refused.
    """
    out = Path(out)
    check_sizes(sessions=sessions or 1, bookings=1 if bookings is None else bookings)
    market = Market(travellers, items, seed)
    _refuse_to_overwrite(out)
    out.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=out, prefix=".simulating-") as name:
        draft = Path(name)
        counts = _write(market, draft, sessions, bookings)
        for output in _OUTPUTS:
            if (out / output).is_dir():
                shutil.rmtree(out / output)
            if (draft / output).exists():
                (draft / output).replace(out / output)
    return Simulated(out, *counts)


def _refuse_to_overwrite(out: Path) -> None:
    if out.exists() and not out.is_dir():
        raise SettingsError(f"{out} is a file. Give --out a folder.")
    for output in _OUTPUTS:
        for path in (out / output, *(out / output).rglob("*")):
            if path.is_file() and not _is_ours(path):
                raise SettingsError(
                    f"{path} is not from the simulator, and would be lost. Choose another --out."
                )


def _is_ours(path: Path) -> bool:
    try:
        return _MARK.items() <= pl.read_parquet_metadata(path).items()
    except pl.exceptions.PolarsError:
        return False


def _write(market: Market, draft: Path, sessions: int, bookings: int | None) -> list[int]:
    """Write everything, and return the numbers of bookings, lists, impressions and actions."""
    truth = market.truth
    _save(market.catalog().drop("start_date", "product_id"), draft / "catalog.parquet")
    _save(truth.travellers, draft / "truth/travellers.parquet")
    _save(truth.items, draft / "truth/items.parquet")
    curve = pl.DataFrame({"examination": truth.examination}).with_row_index("position", 1)
    _save(curve, draft / "truth/examination.parquet")

    counts = np.zeros(4, np.int64)
    with progress.task("Simulating bookings") as advance:
        for number, part in enumerate(market.booking_parts(bookings)):
            _save(part, draft / f"bookings/past-{number:05}.parquet")
            counts[0] += part.height
            advance(part.height)
    with progress.task("Simulating sessions", sessions) as advance:
        for number, log in enumerate(market.log_parts(sessions) if sessions else ()):
            _write_log(log, draft, f"{number:05}.parquet")
            tables = (
                log.bookings,
                log.searches.lists,
                log.searches.impressions,
                log.searches.actions,
            )
            counts += [table.height for table in tables]
            advance(log.searches.lists["session_id"].n_unique())
    parts = pl.scan_parquet(sorted((draft / "bookings").iterdir()), glob=False)
    parts.select(_BOOKING_COLUMNS).sink_parquet(draft / "bookings.parquet", metadata=_MARK)
    return list(counts.tolist())


def _write_log(log: Log, draft: Path, ending: str) -> None:
    lists = log.searches.lists
    heads = lists.select(_LIST_COLUMNS)[np.repeat(np.arange(lists.height), lists["length"])]
    shown = log.searches.impressions.drop("list_id", "target_propensity", "available")
    _save(heads.hstack(shown), draft / f"searches/impressions-{ending}")
    _save(log.searches.actions.drop("step", "days"), draft / f"searches/actions-{ending}")
    _save(log.bookings, draft / f"bookings/web-{ending}")
    _save(log.truth, draft / f"truth/relevance-{ending}")


def _save(table: pl.DataFrame, path: Path) -> None:
    path.parent.mkdir(exist_ok=True)
    table.write_parquet(path, compression="lz4", statistics=False, metadata=_MARK)
