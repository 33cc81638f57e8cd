"""Slips on a command line that would otherwise lose a setting or a file in silence."""

from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from typer.core import TyperCommand

from tripfit.errors import SettingsError
from tripfit.progress import notices

_OUTPUTS = ("out", "json", "report")
_INPUTS = ("model", "bookings", "catalog", "searches", "log", "users", "test", "truth", "config")


class WatchfulCommand(TyperCommand):
    """A command that notices an option given twice, and will not write over what it reads."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        *_, given = self.make_parser(ctx).parse_args(list(args))
        rest = super().parse_args(ctx, args)
        if not ctx.resilient_parsing:  # as when the shell asks for completions
            for option, count in Counter(given).items():
                if count > 1 and not option.multiple:
                    notices.warning(f"{option.opts[0]} takes one value. Only the last one is used.")
            _protect_inputs(ctx.params)
        return rest


def _protect_inputs(values: Mapping[str, Any]) -> None:
    inputs = {path.resolve() for name in _INPUTS for path in _paths(values.get(name))}
    for name in _OUTPUTS:
        for path in _paths(values.get(name)):
            if path.is_file() and path.resolve() in inputs:
                raise SettingsError(
                    f"--{name} would overwrite {path}, which this command reads. Name another file."
                )


def _paths(value: Any) -> list[Path]:
    return [Path(each) for each in (value if isinstance(value, list | tuple) else [value]) if each]
