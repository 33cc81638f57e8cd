"""The ``tripfit`` program: its commands, and what happens when one cannot go on."""

import io
import os
import sys
import threading
from typing import Annotated, Any

import typer

from tripfit.cli import (
    budgets,
    check,
    demo,
    estimate,
    evaluate,
    explain,
    rank,
    recommend,
    serve,
    similar,
    simulate,
    train,
)
from tripfit.cli.mistakes import WatchfulCommand
from tripfit.cli.options import Command
from tripfit.errors import TripfitError

BAD_INPUT, INTERRUPTED = 2, 130

app = typer.Typer(
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode="markdown",
    context_settings={"help_option_names": ["-h", "--help"]},
)
PANELS: dict[str, list[Command]] = {
    "Start": [demo.demo, simulate.simulate, check.check, train.train],
    "Ask a model": [
        recommend.recommend,
        rank.rank,
        budgets.budgets,
        similar.similar,
        explain.explain,
        serve.serve,
    ],
    "Measure": [evaluate.evaluate],
}
for panel, commands in PANELS.items():
    for command in commands:
        app.command(cls=WatchfulCommand, rich_help_panel=panel)(command)
app.add_typer(estimate.app, name="estimate", rich_help_panel="Measure")


def _print_version(asked: bool) -> None:
    if asked:
        from tripfit import __version__

        print(f"tripfit {__version__}")
        raise typer.Exit


@app.callback()
def tripfit(
    version: Annotated[
        bool,
        typer.Option("--version", help="Print the version.", callback=_print_version),
    ] = False,
) -> None:
    """Recommend trips that people want and can afford. To see it work, run `tripfit demo`."""


def _as_switches(command: Any) -> Any:
    """Typer's help shows ``<bool>`` after a switch, as if it took a value."""
    for parameter in command.params:
        if getattr(parameter, "is_flag", False):
            parameter.metavar = ""
    for subcommand in getattr(command, "commands", {}).values():
        _as_switches(subcommand)
    return command


def main(arguments: list[str] | None = None) -> None:
    """Run a command. Bad input gives a message and exit status 2, never a traceback."""
    from tripfit.cli.terminal import reporting, say

    if isinstance(sys.stdout, io.TextIOWrapper):  # As on standard error: no letter is fatal.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with reporting():
            _as_switches(typer.main.get_command(app))(arguments, prog_name="tripfit")
    except (TripfitError, OSError) as error:
        say(f"Error: {error}", "red")
        sys.exit(BAD_INPUT)
    except SystemExit as ending:
        if ending.code == INTERRUPTED and threading.active_count() > 1:
            # Drafts are deleted by now. A normal exit would wait for the running kernels.
            os._exit(INTERRUPTED)
        raise
