"""``tripfit explain``."""

from typing import Annotated

import typer

from tripfit.cli import options
from tripfit.cli.options import ModelFile, Out, Settings, takes


@takes(options.READING)
def explain(
    settings: Settings,
    model: ModelFile,
    user_id: Annotated[str, typer.Argument(metavar="USER", help="The traveller.")],
    item_ids: Annotated[list[str], typer.Argument(metavar="ITEM", help="One item or several.")],
    catalog: options.TodaysCatalog = None,
    bookings: options.NewBookings = None,
    out: Out = None,
) -> None:
    """Split a traveller's score for each item into terms that add up to it.

    Example: tripfit explain agency.tripfit u17 tour-42 tour-7
    """
    from tripfit.cli.terminal import deliver
    from tripfit.model.model import load

    deliver(load(model).updated(bookings, catalog, **settings).explain(user_id, item_ids), out)
