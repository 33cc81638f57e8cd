"""When a page of results was drawn, worked out from a log that records it only at its click."""

import numpy as np
import polars as pl

from tripfit.data.arrays import Bools, Longs
from tripfit.data.tables import WHEN


def page_draws(events: pl.DataFrame, is_view: pl.Series, clickouts: pl.DataFrame) -> pl.DataFrame:
    """The timestamp and step of each clickout's page: just after the last row that was not on it.

    ``events`` are by session and time, and ``clickouts`` has the row of each as ``#event``. A draw
    takes the time of the row before the run, because the run's own times would tell how long the
    visitor looked.
    """
    at = clickouts["#event"].to_numpy().astype(np.int64)
    sessions = events["session_id"].rle_id().to_numpy()
    rows = np.arange(at[-1] if len(at) else 0)
    following = np.searchsorted(at, rows, side="right")
    on_page = _on_page(events["reference"], is_view, clickouts["impressions"], at, following)
    on_page &= sessions[rows] == sessions[at[following]]

    run_starts = np.maximum.accumulate(np.concatenate([[0], np.where(on_page, 0, rows + 1)]))[at]
    has_prior = (run_starts > 0) & (sessions[run_starts - 1] == sessions[at])
    prior: pl.DataFrame = events.select(WHEN)[run_starts - has_prior]
    step = pl.col("step")
    return prior.with_columns(
        step=pl.when(pl.Series(has_prior)).then(step + 1).otherwise(step.clip(upper_bound=1))
    )


def _on_page(
    references: pl.Series, is_view: pl.Series, pages: pl.Series, at: Longs, following: Longs
) -> Bools:
    """Whether each row is a view or a click on the list of the ``following`` clickout."""
    pages = "|" + pages.str.replace_all(" ", "", literal=True) + "|"
    on_page = np.zeros(len(following), dtype=bool)
    on_page[at[:-1]] = (pages == pages.shift(-1))[:-1].to_numpy()
    views = np.flatnonzero(is_view.to_numpy()[: len(following)])
    page, viewed = (
        pl.lit(pages.gather(following[views])),
        pl.lit("|" + references.gather(views) + "|"),
    )
    listed = pl.select(page.str.contains(viewed, literal=True).fill_null(False)).to_series()
    on_page[views] = listed.to_numpy()
    return on_page
