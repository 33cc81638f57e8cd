"""Seeded randomness, the calendar and ids."""

from datetime import UTC, datetime

import numpy as np
import polars as pl

from tripfit.data.simulated import SIMULATED_PREFIX
from tripfit.data.tables import TIMESTAMP
from tripfit.data.vocabulary import stable_key

#: Day 0, when the logs end and a closed loop begins. History has negative days. It is fixed, and
#: items can be booked for any date, so the output neither depends on the real date nor expires.
OPENING = datetime(2026, 1, 1, tzinfo=UTC)
SECONDS_A_DAY = 86_400


def stream(seed: int, purpose: str, part: int = 0) -> np.random.Generator:
    """A generator of its own for each purpose, so that one draw never shifts another."""
    return np.random.default_rng([seed, stable_key(purpose), part])


def fate(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """A uniform number in [0, 1) that is fixed for a pair of integers, without storing pairs."""
    mixed = first.astype(np.uint32) * np.uint32(0x9E3779B1) + second.astype(np.uint32)
    for multiplier in (0x85EBCA6B, 0xC2B2AE35):
        mixed ^= mixed >> np.uint32(15)
        mixed *= np.uint32(multiplier)
    return np.asarray((mixed >> np.uint32(8)).astype(np.float32) / np.float32(1 << 24))


def pick(rng: np.random.Generator, weights: np.ndarray) -> np.ndarray:
    """One column for each row, in proportion to its weights."""
    running = np.cumsum(weights, axis=1)
    drawn = rng.random((len(weights), 1)) * running[:, -1:]
    return np.asarray((running <= drawn).sum(axis=1).clip(max=weights.shape[1] - 1))


def count_within(sizes: np.ndarray) -> np.ndarray:
    """0, 1, … within each of consecutive runs of these sizes."""
    return np.asarray(np.arange(sizes.sum()) - np.repeat(np.cumsum(sizes) - sizes, sizes))


def ids(kind: str, numbers: np.ndarray) -> pl.Series:
    """Ids such as ``sim-t00017``."""
    return f"{SIMULATED_PREFIX}{kind}" + pl.Series(numbers).cast(pl.String).str.zfill(5)


def words(choices: tuple[str, ...], numbers: np.ndarray) -> pl.Series:
    """The choice that each number stands for."""
    return pl.Series(choices).gather(numbers)


def timestamps(day: np.ndarray) -> pl.Series:
    """Days since the opening as instants, in whole seconds."""
    seconds = np.rint(day * SECONDS_A_DAY).astype(np.int64) + int(OPENING.timestamp())
    return pl.Series(seconds * 1_000_000).cast(TIMESTAMP)
