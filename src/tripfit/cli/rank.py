"""``tripfit rank``."""

from typing import Annotated, Literal

import typer

from tripfit.cli.options import EXPLORING, READING, THREADS, ModelFile, Out, Settings, option, takes


@takes(READING, EXPLORING, THREADS)
def rank(
    settings: Settings,
    model: ModelFile,
    searches: Annotated[
        list[str],
        typer.Argument(metavar="SEARCHES", help="The lists, and any actions before them."),
    ],
    out: Out = None,
    format: Annotated[
        Literal["table", "recsys2019"], option("recsys2019 is the challenge's submission.")
    ] = "table",
) -> None:
    """Re-order every list in a search log, each from what came before it.

    Example: tripfit rank site.tripfit searches/ --out ranked.csv
    """
    from tripfit.cli.terminal import deliver
    from tripfit.data.writers import check_output
    from tripfit.model.model import load

    if out:
        check_output(out)
    deliver(load(model).rank_searches(searches, format=format, **settings), out)
