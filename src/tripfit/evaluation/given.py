"""The files that only an evaluation takes: test rows, their answers, and rival rankings."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import get_args

import polars as pl

from tripfit.data.bookings import read_bookings
from tripfit.data.challenge import read_ground_truth, read_submission, with_answers
from tripfit.data.dataset import given
from tripfit.data.rankings import layout_of, read_rankings
from tripfit.data.searches import read_searches
from tripfit.data.sources import Part, Source, parts
from tripfit.data.tables import Searches
from tripfit.errors import DataError, SettingsError
from tripfit.evaluation.results import SHOWN
from tripfit.settings import ModelName, ReadSettings

#: One table, several, or several by name.
type Rivals = Source | Mapping[str, Source]
RESERVED = {SHOWN, *get_args(ModelName)}


@dataclass
class Given:
    """Each rival is a table of ``item_id`` and ``score``, by ``user_id`` or by ``list_id``."""

    bookings: pl.DataFrame | None = None
    searches: Searches | None = None
    by_user: dict[str, pl.DataFrame] = field(default_factory=dict)
    by_list: dict[str, pl.DataFrame] = field(default_factory=dict)


def read_given(
    test: Source | None,
    truth: Source | None,
    rivals: Mapping[str, Source],
    training: Searches | None,
    reading: ReadSettings,
) -> Given:
    """Tell each file's kind by its header, and read it."""
    kinds: dict[str, list[Part]] = {"ground_truth": parts(truth) if given(truth) else []}
    for part in parts(test) if given(test) else []:
        kinds.setdefault(layout_of(part, reading), []).append(part)
    if "submission" in kinds:
        raise SettingsError("--test holds a challenge submission. Give that as --submission.")
    found = Given()
    if "bookings" in kinds:
        found.bookings = read_bookings(kinds["bookings"], reading)
    if "searches" in kinds:
        found.searches = read_searches(kinds["searches"], reading)
    if kinds["ground_truth"]:
        found.searches = _answered(found.searches, training, kinds["ground_truth"], reading)
    for name, source in rivals.items():
        table = _scores(source, reading)
        (found.by_list if "list_id" in table.columns else found.by_user)[name] = table
    return found


def named_rivals(against: Rivals | None, submission: Source | None) -> dict[str, Source]:
    """Name each rival by its key, by ``NAME=FILE``, or else after its file."""
    named: list[tuple[str, Source]] = [("submission", submission)] if given(submission) else []
    if isinstance(against, Mapping):
        named += against.items()
    elif given(against):
        sources = against if isinstance(against, list | tuple) else [against]
        named += map(_named, sources)
    names = [name for name, _ in named]
    for name in names:
        if name in RESERVED or names.count(name) > 1:
            raise SettingsError(
                f"The name {name!r} is taken. Give another, as in --against current=FILE."
            )
    return dict(named)


def require_answers(rivals: Mapping[str, pl.DataFrame], tested: pl.Series) -> None:
    """Refuse a rival that would score zero only because its ids are not the test's."""
    if rivals and tested.is_empty():
        raise DataError("The test set is empty: no list has known clicks. Give them with --truth.")
    for name, table in rivals.items():
        if not table[tested.name].is_in(tested.implode()).any():
            raise DataError(
                f"{name} has no {tested.name} that is tested, such as {tested.min()!r}. Check that "
                "its ids are written the same way, and that it covers the test period (--cutoff)."
            )


def _named(source: Source) -> tuple[str, Source]:
    if not isinstance(source, str | os.PathLike):
        return "yours", source
    name, _, file = str(source).partition("=")
    if name and file and os.sep not in name and not Path(source).exists():
        return name, file
    return Path(source).name.partition(".")[0] or "yours", source


def _scores(source: Source, reading: ReadSettings) -> pl.DataFrame:
    """A rank wins over a score, since it is what was finally shown."""
    table = (
        read_submission(source, reading)
        if _is_submission(source, reading)
        else read_rankings(source, reading)
    )
    ranked = "rank" in table.columns and (table["rank"].count() or "score" not in table.columns)
    score = (-pl.col("rank") if ranked else pl.col("score")).cast(pl.Float64).fill_nan(None)
    key = "list_id" if "list_id" in table.columns else "user_id"
    return table.select(key, "item_id", score=score).drop_nulls()


def _is_submission(source: Source, reading: ReadSettings) -> bool:
    try:
        return layout_of(source, reading) == "submission"
    except DataError:  # Reading it as rankings will say what it lacks.
        return False


def _answered(
    test: Searches | None, training: Searches | None, files: list[Part], reading: ReadSettings
) -> Searches:
    """The log that holds the masked lists, in which they alone are labelled."""
    truth = read_ground_truth(files, reading)
    asked = pl.col("list_id").is_in(truth["list_id"].implode())
    log = test
    if log is None:
        in_training = training is not None and training.lists.filter(asked).height
        log = training if training and in_training else read_searches(files, reading)
    if missing := truth.height - log.lists.filter(asked).height:
        raise DataError(
            f"{missing:,} of the {truth.height:,} clickouts in the ground truth are not in the "
            "test log. Give the masked log that it belongs to as --test."
        )
    answered = with_answers(log, truth)
    return replace(answered, lists=answered.lists.with_columns(labelled=asked))
