"""``tripfit recommend``."""

from pathlib import Path
from typing import Annotated, Any

import typer

from tripfit.cli import options
from tripfit.cli.options import ModelFile, Out, Settings, option, takes


@takes(options.FILTERS, options.READING, options.EXPLORING, options.THREADS)
def recommend(
    settings: Settings,
    filters: dict[str, Any],
    model: ModelFile,
    user: options.UserIds = None,
    users: Annotated[
        Path | None,
        option(
            "A table of user_id; a row may add destination, max_price, max_days.", metavar="FILE"
        ),
    ] = None,
    k: options.ListLength = 10,
    out: Out = None,
    include_booked: Annotated[
        bool, option("Also what they have booked before.", "--include-booked", panel="Filters")
    ] = False,
    catalog: options.TodaysCatalog = None,
    bookings: options.NewBookings = None,
    cluster: options.Cluster = None,
) -> None:
    """List the best items for each traveller, with a reason for each.

    Example: tripfit recommend agency.tripfit --user u17 --max-price 1500
    """
    from tripfit.cli.terminal import deliver, say
    from tripfit.model.model import load

    if user and users:
        raise typer.BadParameter("give --user or --users, not both.")
    asked: dict[str, Any] = dict(filters, include_booked=include_booked, config=settings)
    asked.update(bookings=bookings, catalog=catalog)
    if cluster is None:
        deliver(load(model).recommend_batches(user or users, k, **asked), out)
    elif out is None:
        raise typer.BadParameter("--cluster writes Parquet files: name their folder with --out.")
    else:
        from tripfit.cluster import recommend as recommend_on

        rows = recommend_on(cluster, model, out, user or users, k, **asked)
        say(f"Wrote {rows:,} rows into {out}")
