"""``tripfit train``."""

from pathlib import Path
from typing import Annotated

from tripfit.cli import options
from tripfit.cli.options import Bookings, Catalog, Cluster, SearchLogs, Settings, option, takes


@takes(options.MODEL_NAME, options.TRAINING, options.READING, options.CHALLENGE, options.THREADS)
def train(
    settings: Settings,
    out: Annotated[Path, option("The model file to write.", metavar="MODEL")],
    bookings: Bookings = None,
    catalog: Catalog = None,
    searches: SearchLogs = None,
    cluster: Cluster = None,
) -> None:
    """Learn budgets and tastes from bookings, and a session ranker from searches.

    Example: tripfit train --bookings bookings.csv --catalog tours.xlsx --out agency.tripfit
    """
    from tripfit.model import training
    from tripfit.model.file import check_destination
    from tripfit.progress import notices

    check_destination(out)
    if cluster is None:
        model = training.train(bookings, catalog, searches, **settings)
    else:
        from tripfit.cluster import train as train_on
        from tripfit.model.options import resolve

        tables, settled = (bookings, catalog, searches), resolve(None, settings)
        model = train_on(cluster, *tables, settled.reading, settled.training, scratch=out.parent)
    model.save(out)
    notices.info("Wrote %s: %s", out, model)
