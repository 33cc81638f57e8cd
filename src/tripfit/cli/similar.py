"""``tripfit similar``."""

from typing import Annotated, Any

import typer

from tripfit.cli import options
from tripfit.cli.options import ModelFile, Out, Settings, option, takes


@takes(options.FILTERS, options.READING)
def similar(
    settings: Settings,
    filters: dict[str, Any],
    model: ModelFile,
    item_id: Annotated[str, typer.Argument(metavar="ITEM", help="The item to start from.")],
    k: options.ListLength = 10,
    cheaper: Annotated[bool, option("Only items that cost less than it.", "--cheaper")] = False,
    catalog: options.TodaysCatalog = None,
    out: Out = None,
) -> None:
    """List the items most like one: more like this, or like this but cheaper.

    Example: tripfit similar agency.tripfit tour-42 --cheaper
    """
    from tripfit.cli.terminal import deliver
    from tripfit.model.model import load

    today = load(model).updated(catalog=catalog, **settings)
    deliver(today.similar(item_id, k, cheaper=cheaper, **filters), out)
