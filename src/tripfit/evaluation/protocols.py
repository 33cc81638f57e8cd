"""``evaluate``: read, split, train and compare."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import UTC, date, datetime
from logging import LogRecord
from typing import Any

import msgspec
import polars as pl

from tripfit.data.dataset import given, read_dataset
from tripfit.data.simulated import is_simulated
from tripfit.data.sources import Source
from tripfit.data.tables import Dataset
from tripfit.errors import DataError, SettingsError
from tripfit.evaluation.given import Given, Rivals, named_rivals, read_given, require_answers
from tripfit.evaluation.holdout import hold_out_bookings, hold_out_searches
from tripfit.evaluation.outcome import Evaluation
from tripfit.evaluation.paper import study
from tripfit.evaluation.plan import Plan, Protocol
from tripfit.evaluation.rankings import compare_files, compare_rankers
from tripfit.evaluation.recommendations import compare_recommenders
from tripfit.evaluation.results import Comparison
from tripfit.evaluation.verdict import listed
from tripfit.kernels.threads import limit_threads
from tripfit.model.options import (
    SETTINGS,
    Config,
    Options,
    checked,
    overlay,
    read_config,
    refuse_unknown,
    resolve,
)
from tripfit.progress import notices, task

PLAN = frozenset(Plan.__struct_fields__)
NO_POLICY = "The policy was not applied. `tripfit estimate frontier` shows what it costs."


def evaluate(
    bookings: Source | None = None,
    catalog: Source | None = None,
    searches: Source | None = None,
    *,
    test: Source | None = None,
    truth: Source | None = None,
    against: Rivals | None = None,
    submission: Source | None = None,
    models: str | Sequence[str] | None = None,
    protocol: Protocol | None = None,
    config: Config = None,
    **options: Any,
) -> Evaluation:
    """Train on the past, test on what followed, and compare with the baselines.

    ``test`` names the test rows in place of a cut-off, and ``truth`` answers its masked lists.
    ``against`` holds your own recommendations or scores, and ``submission`` a challenge entry.
    ``options`` are those of ``train``, and ``k``, ``cutoff``, ``test_share``, ``include_booked``,
    ``core`` and ``repeats``.
    """
    plan, settled = _settle(config, {**options, "models": models, "protocol": protocol})
    rivals = named_rivals(against, submission)
    if plan.protocol == "paper" and any(map(given, (searches, test, truth, [*rivals]))):
        raise SettingsError(
            "The paper protocol makes its own split of --bookings. Leave out --searches, --test, "
            "--truth, --against and --submission, or use --protocol time."
        )
    if plan.cutoff and (given(test) or given(truth)):
        raise SettingsError("--cutoff and a test file both choose the test rows. Give one of them.")
    if not (given(bookings) or given(searches) or rivals):
        raise DataError("There is nothing to evaluate. Give --bookings, --searches or both.")

    with limit_threads(settled.threads), _each_notice_once():
        dataset = Dataset()
        if given(bookings) or given(searches):
            dataset = read_dataset(bookings, catalog, searches, settled.reading)
        files = read_given(test, truth, rivals, dataset.searches, dataset.reading(settled.reading))
        evaluation = Evaluation(
            protocol=plan.protocol,
            simulated=_simulated(dataset, files),
            settings=_chosen(plan, settled),
        )
        if plan.protocol == "paper":
            evaluation.paper = study(dataset, plan, settled.training)
        else:
            _require_matching(dataset, files)
            # The few bookings in the service's log teach the ranker, and are no test by themselves.
            if given(bookings) or files.by_user or files.bookings is not None:
                evaluation.bookings = _compare_bookings(dataset, files, plan, settled)
            evaluation.searches = _compare_searches(dataset, files, plan, settled)
        if evaluation.comparisons and not settled.policy.is_plain:
            evaluation.comparisons[-1].notes.append(NO_POLICY)
        return evaluation


@contextmanager
def _each_notice_once() -> Iterator[None]:
    """Several models meet the same data, and would each say the same of it."""
    said: set[str] = set()

    def is_new(record: LogRecord) -> bool:
        message = record.getMessage()
        new = message not in said
        said.add(message)
        return new

    notices.addFilter(is_new)
    try:
        yield
    finally:
        notices.removeFilter(is_new)


def _settle(config: Config, options: Mapping[str, Any]) -> tuple[Plan, Options]:
    refuse_unknown(options, PLAN | SETTINGS)
    values = overlay(read_config(config, "evaluate"), options)
    named = values.pop("model", ())
    named = values.get("models", named)
    values["models"] = [named] if isinstance(named, str) else list(named)
    if "cutoff" in values:
        values["cutoff"] = _moment(values["cutoff"])
    plan = checked(Plan, {name: values[name] for name in values.keys() & PLAN})
    if plan.idle:
        notices.warning(f"The {plan.protocol} protocol does not use {listed(plan.idle)}.")
    return plan, resolve(None, {name: values[name] for name in values.keys() & SETTINGS})


def _moment(value: str | date) -> datetime:
    """A date or time, in UTC unless it says otherwise."""
    try:
        moment = datetime.fromisoformat(str(value))
    except ValueError:
        raise SettingsError(f"The cutoff {value!r} is no date. Write it as 2025-06-30.") from None
    return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)


def _chosen(plan: Plan, settled: Options) -> dict[str, Any]:
    """The settings that differ from the defaults."""
    return {
        name: value
        for group in (plan, settled.reading, settled.training)
        for name, value in msgspec.structs.asdict(group).items()
        if value != getattr(type(group)(), name)
    }


def _simulated(dataset: Dataset, files: Given) -> bool:
    logs = [log.impressions for log in (dataset.searches, files.searches) if log]
    tables: list[pl.DataFrame | None] = [dataset.bookings, *logs]
    return any(table is not None and is_simulated(table["item_id"]) for table in tables)


def _require_matching(dataset: Dataset, files: Given) -> None:
    """Refuse a file that nothing would use."""
    if dataset.bookings is None and (files.bookings is not None or files.by_user):
        raise DataError("Test bookings and recommendations by user_id need --bookings to train on.")
    if files.by_list and not (files.searches or dataset.searches):
        raise DataError("Rankings by list need their outcomes: give --searches, --test or --truth.")
    if files.searches and not (dataset.searches or files.by_list):
        raise DataError("Test lists need --searches to train on, or a ranking as --against.")
    if files.by_user and files.searches and files.bookings is None:
        raise DataError("Recommendations by user_id need test bookings. Give them as --test too.")
    if files.by_list and files.bookings is not None and not files.searches:
        raise DataError("Rankings by list need test lists. Give them as --test too.")


def _compare_bookings(
    dataset: Dataset, files: Given, plan: Plan, settled: Options
) -> Comparison | None:
    if dataset.bookings is None or (files.searches and files.bookings is None):
        return None
    seed = settled.training.seed
    with task("Evaluating recommendations"):
        holdout = hold_out_bookings(dataset, dataset.bookings, files.bookings, plan, seed)
        require_answers(files.by_user, holdout.test["user_id"])
        return compare_recommenders(holdout, files.by_user, plan, settled.training)


def _compare_searches(
    dataset: Dataset, files: Given, plan: Plan, settled: Options
) -> Comparison | None:
    seed = settled.training.seed
    if dataset.searches is None:
        if files.searches is None:
            return None
        require_answers(files.by_list, files.searches.lists.filter("labelled")["list_id"])
        return compare_files(files.searches, files.by_list, plan, seed)
    if files.bookings is not None and not files.searches:
        return None
    with task("Evaluating ranked lists"):
        holdout = hold_out_searches(dataset, dataset.searches, files.searches, plan, seed)
        require_answers(files.by_list, holdout.log.lists["list_id"].filter(holdout.tested))
        return compare_rankers(holdout, files.by_list, plan, settled.reading, settled.training)
