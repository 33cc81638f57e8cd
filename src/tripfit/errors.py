"""The errors that tripfit raises on purpose. Each message names a cause and a remedy."""

from collections.abc import Iterable
from difflib import get_close_matches


class TripfitError(Exception):
    """Something that the user can put right. The command line prints it and exits with 2."""


class DataError(TripfitError, ValueError):
    """A table or request that is malformed, ambiguous, or too thin for the job."""


class SettingsError(TripfitError, ValueError):
    """An option that is unknown, out of range, or wrong for this data."""


class ModelFileError(TripfitError):
    """A model file that is missing, damaged, or from a newer release."""


def did_you_mean(name: str, known: Iterable[str]) -> str:
    """A sentence to append that suggests the nearest known name, or nothing if none is near."""
    nearest = get_close_matches(name, list(known), n=1)
    return f" Did you mean {nearest[0]!r}?" if nearest else ""
