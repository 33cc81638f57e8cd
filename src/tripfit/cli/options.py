"""The options that commands share, and how ``--config`` fills them in."""

import functools
import inspect
import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Annotated, Any

import typer

from tripfit.settings import (
    BookingRows,
    CatalogBasis,
    DateOrder,
    DecimalMark,
    DuplicatePrices,
    Loss,
    ModelName,
    PriceBasis,
)

Command = Callable[..., None]
#: Settings from ``--config`` and flags, ready to pass to the library as keyword options.
Settings = dict[str, Any]

_POOL_SIZES = ("POLARS_MAX_THREADS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS")
_TRAINING_COMMANDS = ("check", "train", "evaluate")


def option(help: str, *flags: str, metavar: str | None = None, panel: str | None = None) -> Any:
    """A Typer option, with its help first."""
    return typer.Option(*flags, help=help, metavar=metavar, rich_help_panel=panel)


ModelFile = Annotated[Path, typer.Argument(metavar="MODEL", help="A file from `tripfit train`.")]
Bookings = Annotated[
    list[str] | None,
    option("Bookings: user_id, item_id and more. May be repeated.", metavar="FILE"),
]
Catalog = Annotated[
    list[str] | None,
    option("The items on sale: item_id and more. May be repeated.", metavar="FILE"),
]
SearchLogs = Annotated[
    list[str] | None,
    option("Lists shown, actions, or the service's log. May be repeated.", metavar="FILE"),
]
Out = Annotated[
    Path | None,
    option("Write here; the extension picks the format. Default: print.", metavar="FILE"),
]
ListLength = Annotated[int, option("The length of each list.", "-k", metavar="N")]
UserIds = Annotated[
    list[str] | None, option("A traveller. May be repeated. Default: all.", "--user", metavar="ID")
]
NewBookings = Annotated[
    list[str] | None,
    option("Bookings since training, to count at once.", "--bookings", metavar="FILE"),
]
TodaysCatalog = Annotated[
    list[str] | None, option("Today's prices, departures and items.", "--catalog", metavar="FILE")
]
Report = Annotated[Path | None, option("Write a self-contained HTML report.", metavar="FILE")]
Json = Annotated[Path | None, option("Write the figures as JSON.", "--json", metavar="FILE")]
Cluster = Annotated[str | None, option("Run on this Dask scheduler.", metavar="ADDRESS")]

_reading = functools.partial(option, panel="Reading files")
READING = {
    "column": Annotated[
        list[str] | None,
        _reading('Map a column, as in user_id="Customer No". May be repeated.', metavar="A=B"),
    ],
    "price_basis": Annotated[PriceBasis | None, _reading("What a booking's price is for.")],
    "catalog_basis": Annotated[CatalogBasis | None, _reading("What a catalogue price is for.")],
    "date_order": Annotated[DateOrder | None, _reading("How to read 01/02/2024.")],
    "decimal": Annotated[DecimalMark | None, _reading("The decimal mark, to read 1.299.")],
    "currency": Annotated[str | None, _reading("Keep only prices in this one.", metavar="CODE")],
    "booking_rows": Annotated[BookingRows | None, _reading("What rows of one booking_id are.")],
    "duplicate_prices": Annotated[
        DuplicatePrices | None, _reading("Which price counts where an item is listed twice.")
    ],
    "encoding": Annotated[str | None, _reading("A text encoding, such as cp1250.", metavar="NAME")],
    "sheet": Annotated[str | None, _reading("The Excel sheet to read.", metavar="NAME")],
}
CHALLENGE = {
    "challenge": Annotated[
        bool | None,
        _reading("Read trivago's lists at their click, by the 2019 rules.", "--challenge"),
    ]
}

_training = functools.partial(option, panel="Training")
MODEL_NAME = {"model": Annotated[ModelName | None, _training("The recommender. Default: auto.")]}
TRAINING = {
    "loss": Annotated[Loss | None, _training("The loss of svd, pmf, cpmf and gcpmf.")],
    "factors": Annotated[int | None, _training("Latent factors.", metavar="N")],
    "epochs": Annotated[int | None, _training("Passes over the bookings.", metavar="N")],
    "learning_rate": Annotated[float | None, _training("The factor models' step.", metavar="X")],
    "trees": Annotated[int | None, _training("Trees in the ranker.", metavar="N")],
    "seed": Annotated[int | None, _training("Same data and seed, same model.", metavar="N")],
}
EXPLORING = {
    "seed": Annotated[
        int | None, option("Repeat an exploring policy's draws. Default: draw afresh.", metavar="N")
    ]
}
THREADS = {"threads": Annotated[int | None, option("Default: all CPUs allowed.", metavar="N")]}

_filter = functools.partial(option, panel="Filters")
FILTERS = {
    "destination": Annotated[str | None, _filter("Only this destination.", metavar="NAME")],
    "tags": Annotated[
        list[str] | None, _filter("Only with this tag. May be repeated.", "--tag", metavar="TAG")
    ],
    "min_price": Annotated[float | None, _filter("Only at this price or more.", metavar="P")],
    "max_price": Annotated[float | None, _filter("Only at this price or less.", metavar="P")],
    "max_days": Annotated[float | None, _filter("Only this long or shorter.", metavar="N")],
    "depart_from": Annotated[str | None, _filter("The earliest departure.", metavar="YYYY-MM-DD")],
    "depart_to": Annotated[str | None, _filter("The latest departure.", metavar="YYYY-MM-DD")],
    "today": Annotated[str | None, _filter("Earlier departures are gone.", metavar="YYYY-MM-DD")],
    "only": Annotated[list[str] | None, _filter("Only this item. May be repeated.", metavar="ID")],
    "exclude": Annotated[list[str] | None, _filter("Not this one. May be repeated.", metavar="ID")],
}


def takes(*groups: Mapping[str, Any]) -> Callable[[Command], Command]:
    """Give a command ``--config`` and these groups of flags, merged into its ``settings``.

    The flags of ``FILTERS`` go to its ``filters`` instead.
    """
    flags = {name: annotation for group in groups for name, annotation in group.items()}

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def run(context: typer.Context, config: Path | None, **arguments: Any) -> None:
            from tripfit.kernels.threads import limit_threads
            from tripfit.model.options import overlay, resolve

            given = {name: arguments.pop(name) for name in flags}
            if FILTERS in groups:
                arguments["filters"] = {name: given.pop(name) for name in FILTERS}
            given["columns"] = _column_map(given.pop("column", None))
            settings = overlay(context.meta.get("settings", {}), given)
            if threads := resolve(None, settings).threads:
                # Libraries size their pools when imported, which is still to come.
                os.environ.update(dict.fromkeys(_POOL_SIZES, str(threads)))
            with limit_threads(threads):
                command(settings=settings, **arguments)

        keyword = functools.partial(inspect.Parameter, kind=inspect.Parameter.KEYWORD_ONLY)
        own = inspect.signature(command).parameters.values()
        parameters = [
            *(parameter for parameter in own if parameter.name not in ("settings", "filters")),
            keyword("context", annotation=typer.Context),
            keyword("config", default=None, annotation=_Config),
            *(keyword(name, default=None, annotation=kind) for name, kind in flags.items()),
        ]
        run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        return run

    return decorate


def _column_map(pairs: list[str] | None) -> dict[str, str] | None:
    for pair in pairs or []:
        if "=" not in pair:
            raise typer.BadParameter(f'write it as user_id="{pair}".', param_hint="--column")
    return dict(pair.split("=", 1) for pair in pairs) if pairs else None


def _apply_config(context: typer.Context, path: Path | None) -> None:
    """Make the file's values the defaults of this command's options, so that flags win."""
    if path is None:
        return
    from tripfit.model.options import SETTINGS, read_config, refuse_unknown

    named: Any = context  # `estimate` for `tripfit estimate policy`
    while named.parent.parent:
        named = named.parent
    shared, values = read_config(path), read_config(path, named.info_name)
    own = {name for name, value in values.items() if shared.get(name) != value}
    siblings = getattr(named.command, "commands", {"": named.command}).values()
    refuse_unknown(own, SETTINGS.union(*map(_options_of, siblings)), of=f"[{named.info_name}]")
    if named.info_name not in _TRAINING_COMMANDS and "bookings" not in own:
        values.pop("bookings", None)  # the training file, not bookings made since

    context.default_map = {}
    for key, parameter in _options_of(context.command).items():
        if key in values and parameter.name not in SETTINGS:
            value = values.pop(key)
            several = parameter.multiple and isinstance(value, list)
            texts = [str(each) for each in (value if several else [value])]
            context.default_map[parameter.name] = texts if parameter.multiple else texts[0]
    context.meta["settings"] = {name: values[name] for name in values.keys() & SETTINGS}


def _options_of(command: Any) -> dict[str, Any]:
    """A command's options, by the key that each has in a settings file."""
    flags = {parameter.opts[0]: parameter for parameter in command.params}
    return {flag.lstrip("-").replace("-", "_"): flags[flag] for flag in flags if flag[0] == "-"}


_Config = Annotated[
    Path | None,
    typer.Option(
        help="A TOML file that can hold every option. Flags win over it.",
        metavar="FILE",
        is_eager=True,
        callback=_apply_config,
    ),
]
