"""Values that pass between tasks through a folder which every worker can reach.

A value outlives the worker that made it, so a lost worker costs only the task that it was running.
Every write has a new name, so a task that runs twice does no harm.
"""

import pickle
import secrets
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any, cast

import polars as pl

from tripfit.data.arrays import Longs
from tripfit.data.vocabulary import stable_keys


class _Packer(pickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, pl.DataFrame):
            return pl.read_ipc, (value.write_ipc(None, compression="lz4").getvalue(),)
        return NotImplemented


@dataclass(frozen=True)
class Kept[Value]:
    """Where a value is."""

    path: Path
    offset: int

    def load(self) -> Value:
        with self.path.open("rb") as file:
            file.seek(self.offset)
            return cast(Value, pickle.load(file))

    def cached(self) -> Value:
        """``load``, once a process, for what all tasks of a step read."""
        return cast(Value, load_once(self))


@lru_cache(maxsize=2)
def load_once(kept: Kept[Any]) -> Any:
    return kept.load()


@dataclass(frozen=True)
class Scratch:
    """A folder that only this user can write to, and that lasts as long as one job."""

    folder: Path

    def new_path(self, suffix: str = "") -> Path:
        return self.folder / f"{secrets.token_hex(8)}{suffix}"

    def keep[Value](self, value: Value) -> Kept[Value]:
        return self.keep_each({0: value})[0]

    def keep_each[Key, Value](self, values: Mapping[Key, Value]) -> dict[Key, Kept[Value]]:
        """Values that are read one at a time, in one file."""
        path, places = self.new_path(), dict[Key, Kept[Value]]()
        with path.open("wb") as file:
            for key, value in values.items():
                places[key] = Kept(path, file.tell())
                _Packer(file, pickle.HIGHEST_PROTOCOL).dump(value)
        return places

    def deal(self, rows: pl.DataFrame, hands: Longs) -> Dealt:
        """Keep the rows of each hand apart."""
        groups = rows.with_columns(pl.Series("#hand", hands)).partition_by(
            "#hand", as_dict=True, include_key=False
        )
        return self.keep_each({int(hand): group for (hand,), group in groups.items()})


#: One task's rows, by the hand to which they go.
type Dealt = dict[int, Kept[pl.DataFrame]]
#: The rows that all tasks dealt to one hand.
type Hand = list[Kept[pl.DataFrame]]


def hands_of(deals: Iterable[Dealt], count: int) -> list[Hand]:
    """What each of ``count`` hands received."""
    hands: list[Hand] = [[] for _ in range(count)]
    for dealt in deals:
        for hand, rows in dealt.items():
            hands[hand].append(rows)
    return hands


def hand_for(keys: pl.Series, count: int) -> Longs:
    """One of ``count`` hands for each id, the same on every machine."""
    return stable_keys(keys) % count


def pick_up(hand: Hand) -> list[pl.DataFrame]:
    return [rows.load() for rows in hand]


def discard(groups: Iterable[Iterable[Kept[Any]]]) -> None:
    """Free the disk of values that every reader has finished with."""
    for path in {kept.path for group in groups for kept in group}:
        path.unlink(missing_ok=True)
