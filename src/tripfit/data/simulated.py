"""The mark by which simulated data is known, whatever file, log or model it has passed through."""

import polars as pl

#: Every id that the simulator makes begins with this.
SIMULATED_PREFIX = "sim-"


def is_simulated(item_ids: pl.Series) -> bool:
    """Whether these items all come from the simulator."""
    found = item_ids.drop_nulls().cast(pl.String)
    return len(found) > 0 and found.str.starts_with(SIMULATED_PREFIX).all()
