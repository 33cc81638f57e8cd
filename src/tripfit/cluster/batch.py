"""Recommendations for many travellers, written by the workers as partitioned Parquet."""

import os
import re
from collections.abc import Iterator
from datetime import date
from pathlib import Path
from typing import Any

import polars as pl

from tripfit.cluster.job import connect
from tripfit.cluster.scratch import Kept, Scratch
from tripfit.data.sources import Source
from tripfit.data.writers import write_table
from tripfit.errors import SettingsError
from tripfit.kernels.threads import spans
from tripfit.model.arguments import Users, as_queries
from tripfit.model.model import Model, load
from tripfit.model.options import Config, exploration_seed, read_config, resolve

_PART = re.compile(r"recommendations-\d{5}\.parquet")


def recommend(
    address: str,
    model_path: str | os.PathLike[str],
    out: str | os.PathLike[str],
    users: Users | None = None,
    k: int = 10,
    *,
    bookings: Source | None = None,
    catalog: Source | None = None,
    config: Config = None,
    **options: Any,
) -> int:
    """Write what ``Model.recommend`` would return into the folder ``out``, and count the rows.

    The folder appears only when it is whole. One that holds an earlier run's parts is replaced.
    """
    out, config = Path(out).resolve(), read_config(config, "recommend")
    _refuse_to_overwrite(out)
    model = load(model_path).updated(bookings, catalog, config=config)
    queries = as_queries(users, resolve(config, {}, reading=model.reading).reading)
    # Workers must agree on the day, even where the job runs past midnight.
    options |= {"config": config, "today": options.get("today") or date.today()}
    # And on the seed, so that a part that is run again comes out the same.
    options["seed"] = exploration_seed(options.get("seed"), config)
    model.recommend_batches([], k, **options)  # A bad option is refused before any work.
    if queries is None:
        queries = model.recommender.user_ids.to_frame() if model.recommender else pl.DataFrame()

    with connect(address, out.parent) as job:
        size = max(-(-queries.height // job.tasks_for(queries.height * k)), 1)
        bounds = spans(queries.height, size) or [(0, 0)]
        asked = job.scratch.keep_each({span: queries[slice(*span)] for span in bounds})
        shared = (job.scratch.keep(model), k, options, job.scratch)
        written = job.map("Recommending", _write_part, list(asked.values()), *shared)
        _publish([path for path, _ in written], out, job.scratch)
    return sum(rows for _, rows in written)


def _refuse_to_overwrite(out: Path) -> None:
    if out.exists() and not out.is_dir():
        raise SettingsError(f"{out} is a file. With --cluster, --out names a folder of parts.")
    if other := next((path for path in out.glob("*") if not _PART.fullmatch(path.name)), None):
        raise SettingsError(f"{other} would be lost. Give --out a new or empty folder.")


def _write_part(
    queries: Kept[pl.DataFrame], model: Kept[Model], k: int, options: Any, scratch: Scratch
) -> tuple[Path, int]:
    path, heights = scratch.new_path(".parquet"), []

    def frames() -> Iterator[pl.DataFrame]:
        for frame in model.cached().recommend_batches(queries.load(), k, **options):
            heights.append(frame.height)
            yield frame

    write_table(frames(), path)
    return path, sum(heights)


def _publish(parts: list[Path], out: Path, scratch: Scratch) -> None:
    draft = scratch.new_path()
    draft.mkdir()
    for number, path in enumerate(parts):
        path.rename(draft / f"recommendations-{number:05}.parquet")
    _refuse_to_overwrite(out)
    if out.exists():
        out.rename(scratch.new_path())
    draft.rename(out)
