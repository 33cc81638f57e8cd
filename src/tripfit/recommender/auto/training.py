"""Weigh the features on bookings that they have not seen, then learn them again from everything."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace
from threadpoolctl import threadpool_limits

from tripfit.data.arrays import Bools, Doubles, Floats
from tripfit.kernels.threads import parallel_map
from tripfit.progress import task
from tripfit.recommender.auto import features as f
from tripfit.recommender.auto.digest import BROWSED, LANE_NAMES
from tripfit.recommender.auto.folds import Fold, end_of, plan
from tripfit.recommender.auto.logit import Choices, fit_logit
from tripfit.recommender.auto.model import Auto
from tripfit.recommender.auto.refiner import Refiner
from tripfit.recommender.auto.refining import Lessons, fit_refiner, lessons_of
from tripfit.recommender.auto.signals import FitAls, Signals
from tripfit.recommender.auto.trials import Stage, Trial
from tripfit.recommender.auto.weights import (
    EXPECTED,
    EXPECTED_CALIBRATION,
    FOR_STRANGERS,
    Weights,
    calibration_features,
)
from tripfit.recommender.candidates import Stock
from tripfit.recommender.sample import Sample
from tripfit.recommender.scorer import Scene
from tripfit.settings import TrainSettings

#: Folds are added until they hold enough returning travellers, or this many bookings in all.
MOST_FOLDS, FOLD_WORK = 5, 6_000_000
#: The refiner doubles the time that a list takes, so the more travellers a log has, the more
#: log-likelihood a booking it must gain. A larger gain shows in fewer returning travellers.
TRAVELLERS, LEAST_GAIN, RETURNING = (50_000, 500_000), (0.005, 0.05), (12_000, 5000)
#: Lists with repeats, which are easier to foresee, are learned on this share of as many.
REPEATING = 0.65
#: Strangers' weights are learned on so many first bookings.
NEWCOMERS = 6000
#: The linear weights and the calibration, being few, are learned on at most so many travellers.
FOR_LINEAR, FOR_CALIBRATION = 6000, 3000
#: With a smaller share of repeat bookings than this, there is nothing to learn about them.
LEAST_REPEATS = 0.005
#: The expected weights count as this many held-out bookings.
PRIOR_STRENGTH = 100.0
#: Even the weight of a feature that is seldom present is expected to within about a half.
LEAST_STIFFNESS = 5.0
#: The spread of each feature is measured on about so many choices.
SPREAD_ON = 500


class Material(NamedTuple):
    """What ``auto`` is trained on."""

    log: Sample
    sample: Sample
    scene: Scene
    #: Every product at its listed price, the retired too: they were on sale when they were booked.
    stock: Stock


def fit_auto(material: Material, settings: TrainSettings, fit_als: FitAls) -> Auto:
    import scipy.linalg  # noqa: F401  (loaded first, so that the limit below reaches its BLAS)

    log, sample, scene = material[:3]
    folds, returning = _folds(material, settings.seed)
    # BLAS rounds differently on different thread counts, so it gets one and the pieces share them.
    with threadpool_limits(1), task("Learning from bookings", len(folds) + 3) as advance:

        def learn(fold: Fold) -> Signals:
            known = fold.known(log)
            histories = log.histories if known.all() else log.histories.where(known)
            signals = Signals.fit(histories, fold.end, scene.listing, settings, fit_als)
            advance(1)
            return signals

        final, *earlier = parallel_map(learn, [Fold(end_of(sample.histories)), *folds])
        examination = _Examination(material, folds, earlier, settings)
        tasks = [returning]
        if sample.histories.repeats.mean() >= LEAST_REPEATS:
            most = int(REPEATING * np.interp(log.histories.size, TRAVELLERS, RETURNING))
            tasks.append(examination.trials(most, repeats=True))
        staged = [examination.weigh(trials) for trials in tasks]
        advance(1)
        least_gain = float(np.interp(log.histories.size, TRAVELLERS, LEAST_GAIN))
        refine = partial(fit_refiner, least_gain=least_gain, seed=settings.seed)
        # A network learns on one thread, so the two learn side by side.
        refiners = parallel_map(refine, map(examination.lessons, staged, tasks, strict=True))
        weights = list(map(examination.calibrate, staged, refiners, tasks, strict=True))
        advance(1)
    return Auto(signals=final, fresh=weights[0], again=weights[-1], features=list(f.NAMES))


def _folds(material: Material, seed: int) -> tuple[list[Fold], list[Trial]]:
    """As few as will do, and the returning travellers of each."""
    log, sample, scene = material[:3]
    most = int(np.clip(FOLD_WORK // len(log.histories.products), 1, MOST_FOLDS))
    wanted = lacking = int(np.interp(log.histories.size, TRAVELLERS, RETURNING))
    folds, trials = [], []
    for fold in plan(sample, most, seed):
        folds.append(fold)
        trials.append(Trial.of(sample, scene, fold, returning=True, repeats=False, most=lacking))
        lacking -= trials[-1].size
        if lacking < wanted / 5:  # too few to be worth another fold
            break
    return folds, trials


class _Examination:
    """The folds, and what the weights for new products and those for any have in common."""

    def __init__(
        self, material: Material, folds: list[Fold], signals: list[Signals], settings: TrainSettings
    ) -> None:
        self._material, self._folds, self._signals = material, folds, signals
        self._seed, self._used = settings.seed, np.ones(len(f.NAMES), bool)
        self._used[f.PERSONAL] = settings.use_budget
        self._expected = self._stages((EXPECTED * self._used).astype(np.float32))
        self._newcomers = self.trials(NEWCOMERS, returning=False)
        for_strangers = np.isin(f.NAMES, list(FOR_STRANGERS))
        self._strangers = self._linear(self._newcomers, [f.STRANGER], for_strangers)

    def trials(self, most: int, returning: bool = True, repeats: bool = False) -> list[Trial]:
        """One for each fold, with at most ``most`` travellers in all."""
        ask = partial(Trial.of, self._material.sample, self._material.scene)
        each = most // len(self._folds)
        return parallel_map(lambda fold: ask(fold, returning, repeats, each), self._folds)

    def weigh(self, returning: list[Trial]) -> list[Stage]:
        """The folds under the linear weights that suit these travellers."""
        of_clicks = np.array([name.endswith(LANE_NAMES[BROWSED]) for name in f.NAMES])
        known = self._linear(returning, [f.RETURNING, f.SEASONED], self._used & ~of_clicks)
        return self._stages(np.vstack([known, self._strangers]).astype(np.float32))

    def lessons(self, stages: list[Stage], returning: list[Trial]) -> Lessons | None:
        asks = (partial(Trial.shortlists, filtered=on, seed=self._seed) for on in (False, True))
        usable = np.pad(self._used, (0, f.ROWS - len(f.NAMES)), constant_values=True)
        return lessons_of([part for ask in asks for part in _each(ask, stages, returning)], usable)

    def calibrate(
        self, stages: list[Stage], refiner: Refiner | None, returning: list[Trial]
    ) -> Weights:
        weights = replace(stages[0].model.fresh, refiner=refiner)
        stages = [s._replace(model=replace(s.model, fresh=weights, again=weights)) for s in stages]
        outcomes = _each(Trial.outcomes, stages, returning, FOR_CALIBRATION)
        outcomes += _each(Trial.outcomes, stages, self._newcomers, FOR_CALIBRATION)
        return replace(weights, calibration=_calibrate(outcomes))

    def _stages(self, linear: Floats) -> list[Stage]:
        weights = Weights(linear=linear, calibration=EXPECTED_CALIBRATION)
        scene, stock = self._material.scene, self._material.stock
        return parallel_map(lambda own: Stage.of(own, weights, scene, stock), self._signals)

    def _linear(self, trials: list[Trial], kinds: list[int], used: Bools) -> Doubles:
        """The rows of ``Weights.linear`` for these kinds of traveller."""
        weights = self._expected[0].model.fresh.linear[kinds].astype(np.float64)
        ask = partial(Trial.choices, kinds=kinds, used=used, seed=self._seed)
        if parts := _each(ask, self._expected, trials, FOR_LINEAR):
            some = np.concatenate([part.features[: 1 + SPREAD_ON // len(parts)] for part in parts])
            stiffness = PRIOR_STRENGTH * some.var(axis=1).mean(axis=0) + LEAST_STIFFNESS
            weights[:, used] = fit_logit(parts, weights[:, used], stiffness)
        return weights


def _each[Result](
    ask: Callable[[Trial, Stage], Result],
    stages: list[Stage],
    trials: list[Trial],
    most: float = np.inf,
) -> list[Result]:
    """Ask about ``most`` travellers of the folds, a piece at a time."""
    share = most / max(sum(trial.size for trial in trials), 1)
    folds = zip(trials, stages, strict=True)
    pieces = [(piece, stage) for trial, stage in folds for piece in trial.pieces(share)]
    return parallel_map(lambda piece: ask(*piece), pieces)


def _calibrate(outcomes: list[tuple[Doubles, Floats, Floats]]) -> Doubles:
    """A second logit, among each traveller's best few products and "something else"."""
    if not outcomes:
        return EXPECTED_CALIBRATION
    scores, kinds, chosen = map(np.concatenate, zip(*outcomes, strict=True))
    features = np.stack(np.broadcast_arrays(*calibration_features(scores, kinds)), axis=2)
    choices = Choices(
        np.pad(features, ((0, 0), (0, 1), (0, 0))).astype(np.float32),
        np.ones((len(scores), 1), np.float32),
        np.pad(np.where(scores > -np.inf, 0, -np.inf), ((0, 0), (0, 1))).astype(np.float32),
        np.column_stack([chosen, 1 - chosen.sum(axis=1)]).astype(np.float32),
    )
    calibration = fit_logit([choices], EXPECTED_CALIBRATION, np.array([20.0, 5, 0.2, 1, 1]))
    calibration[0, 0] = max(calibration[0, 0], 0.05)  # a higher score always has the higher chance
    return calibration
