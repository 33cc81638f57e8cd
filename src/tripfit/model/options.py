"""From a settings file and keyword options to checked settings."""

import os
import secrets
import tomllib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, get_args, get_type_hints

import msgspec

from tripfit.errors import SettingsError, did_you_mean
from tripfit.market.policy import Policy
from tripfit.settings import Count, ReadSettings, TrainSettings

#: The path of a TOML file, or what it would hold.
type Config = str | os.PathLike[str] | Mapping[str, Any] | None

READING = frozenset(ReadSettings.__struct_fields__)
SETTINGS = READING | {*TrainSettings.__struct_fields__, "threads", "policy", "arms"}
COMMANDS = frozenset(
    "budgets check estimate evaluate explain rank recommend serve similar train".split()  # noqa: SIM905
)
#: The commands' other options. One file serves all commands, so each accepts the others' keys.
COMMAND_OPTIONS = frozenset(
    """
    bookings catalog searches out cluster format user users k destination tag min_price max_price
    max_days depart_from depart_to only exclude include_booked today cheaper
    test protocol report json truth against submission cutoff test_share core repeats
    host port log workers redis redis_prefix redis_timeout session_ttl max_sessions
    max_session_megabytes log_megabytes booking_window_days allowed_hosts max_offers experiment
    point uniform outcome weights clip control share
    """.split()  # noqa: SIM905
)


@dataclass(frozen=True)
class Options:
    """The settings in force for one job."""

    reading: ReadSettings
    training: TrainSettings
    policy: Policy
    threads: int | None


def resolve(
    config: Config, options: Mapping[str, Any], *, reading: ReadSettings | None = None
) -> Options:
    """Lay ``options`` over ``config``, and both over the ``reading`` that a model was trained with.

    An option that is ``None`` counts as not given.
    """
    refuse_unknown(options, SETTINGS)
    stored = msgspec.structs.asdict(reading) if reading else {}
    values = overlay(stored, read_config(config), options)
    policy = values.get("policy", {})
    return Options(
        reading=_pick(ReadSettings, values),
        training=_pick(TrainSettings, values),
        policy=checked(Policy, msgspec.to_builtins(policy)),
        threads=_pick(_Resources, values).threads,
    )


def read_config(config: Config, command: str | None = None) -> dict[str, Any]:
    """The file's top-level keys, under those of the table named after ``command``."""
    if config is None or isinstance(config, Mapping):
        document = dict(config or {})
    else:
        try:
            document = tomllib.loads(Path(config).read_text(encoding="utf-8-sig"))
        except OSError as error:
            raise SettingsError(f"Cannot read the settings {config}: {error.strerror}.") from None
        except ValueError as error:
            raise SettingsError(f"{config} is not a TOML file in UTF-8: {error}.") from None
    tables = {name: document.pop(name) for name in COMMANDS & document.keys()}
    for name, table in {"": document, **tables}.items():
        if not isinstance(table, Mapping):
            raise SettingsError(f"{name!r} names a command: write [{name}] above its options.")
        if stray := [key for key in _underscored(table) if key in Policy.__struct_fields__]:
            raise SettingsError(f"{stray[0]!r} belongs under [policy]. Move it into that table.")
        refuse_unknown(_underscored(table), SETTINGS | COMMAND_OPTIONS, also_suggest=COMMANDS)
    return overlay(_underscored(document), _underscored(tables.get(command or "", {})))


def exploration_seed(seed: int | None, config: Mapping[str, Any] | None = None) -> int:
    """The seed given, or else the settings', or else a fresh one.

    Training's default of 0 will not do: a propensity is true only of a draw that is random.
    """
    if seed is not None:
        return seed
    if config is not None and config.get("seed") is not None:
        return _pick(TrainSettings, config).seed
    return secrets.randbits(63)


def overlay(*layers: Mapping[str, Any]) -> dict[str, Any]:
    """Merge settings, later ones winning. Tables such as ``columns`` merge key by key."""
    merged: dict[str, Any] = {}
    for layer in layers:
        for name, value in layer.items():
            if isinstance(value, Mapping) and isinstance(merged.get(name), Mapping):
                merged[name] = {**merged[name], **value}
            elif value is not None:
                merged[name] = value
    return merged


def checked[Group: msgspec.Struct](group: type[Group], values: Any) -> Group:
    """Build a group of settings, or say which value is wrong."""
    if isinstance(values, Mapping):
        refuse_unknown(values, group.__struct_fields__)
        values = {name: builtin(value) for name, value in values.items()}
    try:
        return msgspec.convert(values, group)
    except msgspec.ValidationError as error:
        if isinstance(error.__cause__, SettingsError):
            raise error.__cause__ from None
        raise SettingsError(_complaint(group, str(error))) from None


def builtin(value: Any) -> Any:
    """NumPy's and pandas' scalars as Python's own."""
    if hasattr(value, "to_pydatetime"):
        return value.to_pydatetime()
    return value.item() if getattr(value, "shape", None) == () else value


def refuse_unknown(
    names: Iterable[str],
    known: Iterable[str],
    also_suggest: Iterable[str] = (),
    of: str = "tripfit",
) -> None:
    """Stop at a misspelt name, which would otherwise be ignored in silence."""
    known = set(known)
    for name in names:
        if name not in known:
            nearest = did_you_mean(name, sorted({*known, *also_suggest}))
            raise SettingsError(f"{of} has no setting {name!r}.{nearest}")


def _complaint[Group: msgspec.Struct](group: type[Group], message: str) -> str:
    problem, _, place = message.partition(" - at `$.")
    name = place.rstrip("`").partition("[")[0]
    if problem.startswith("Invalid enum value"):
        given, choices = problem.removeprefix("Invalid enum value "), _choices(group, name)
        nearest = did_you_mean(given.strip("'").lower(), choices)
        return f"{name} cannot be {given}. Use one of {', '.join(choices)}.{nearest}"
    where = f"The setting {name!r}" if name else "A setting"
    return f"{where} is wrong: {problem.rstrip('.')}."


def _choices[Group: msgspec.Struct](group: type[Group], name: str) -> list[str]:
    def within(kind: Any) -> list[str]:
        return [kind] if isinstance(kind, str) else [c for a in get_args(kind) for c in within(a)]

    return within(get_type_hints(group).get(name))


class _Resources(msgspec.Struct):
    threads: Count | None = None


def _pick[Group: msgspec.Struct](group: type[Group], values: Mapping[str, Any]) -> Group:
    return checked(group, {name: values[name] for name in values.keys() & group.__struct_fields__})


def _underscored(table: Mapping[str, Any]) -> dict[str, Any]:
    """Accept ``max-price``, as the flag is spelt, for ``max_price``."""
    return {name.replace("-", "_"): value for name, value in table.items()}
