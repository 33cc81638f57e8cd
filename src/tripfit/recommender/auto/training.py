"""Weigh the features on bookings that they have not seen, then learn them again from everything."""

from functools import partial
from typing import NamedTuple

import msgspec
import numpy as np
from threadpoolctl import threadpool_limits

from tripfit.data.arrays import Bools, Doubles, Floats
from tripfit.kernels.threads import parallel_map
from tripfit.progress import task
from tripfit.recommender.auto import features as f
from tripfit.recommender.auto.folds import Fold, end_of, plan
from tripfit.recommender.auto.logit import Choices, fit_logit
from tripfit.recommender.auto.model import Auto
from tripfit.recommender.auto.neighbours import ease_size
from tripfit.recommender.auto.refiner import Refiner
from tripfit.recommender.auto.refining import Shortlists, fit_refiner
from tripfit.recommender.auto.signals import FitAls, Signals
from tripfit.recommender.auto.trials import Trial
from tripfit.recommender.auto.weights import (
    CALIBRATED_ON,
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

MOST_FOLDS = 5
#: Folds are added while they cost less than this, in bookings or their equal in EASE's inversion.
FOLD_WORK = 6_000_000
#: Returning travellers and newcomers asked about in one fold.
MOST_RETURNING, MOST_NEWCOMERS = 5000, 1500
#: With a smaller share of repeat bookings than this, there is nothing to learn about them.
LEAST_REPEATS = 0.005
#: The expected weights count as this many held-out bookings.
PRIOR_STRENGTH = 100.0
#: Even the weight of a feature that is seldom present is expected to within about a half.
LEAST_STIFFNESS = 5.0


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
    bookings = len(log.histories.products)
    work = bookings + ease_size(len(scene.listing), bookings) ** 3 // 50_000
    folds = plan(sample, int(np.clip(FOLD_WORK // work, 1, MOST_FOLDS)), settings.seed)
    # BLAS rounds differently on different thread counts, so it gets one and the folds share them.
    with threadpool_limits(1), task("Learning from bookings", len(folds) + 3) as advance:

        def learn(fold: Fold) -> Signals:
            known = fold.known(log)
            histories = log.histories if known.all() else log.histories.where(known)
            signals = Signals.fit(histories, fold.end, scene.listing, settings, fit_als)
            advance(1)
            return signals

        final, *earlier = parallel_map(learn, [Fold(end_of(sample.histories)), *folds])
        weigh = partial(_weigh, material, list(zip(folds, earlier, strict=True)), settings)
        repeated = sample.histories.repeats.mean() >= LEAST_REPEATS
        weights = parallel_map(weigh, [False, True] if repeated else [False])
        advance(2)
    return Auto(signals=final, fresh=weights[0], again=weights[-1], features=list(f.NAMES))


def _weigh(
    material: Material, folds: list[tuple[Fold, Signals]], settings: TrainSettings, repeats: bool
) -> Weights:
    used = np.ones(len(f.NAMES), bool)
    used[f.PERSONAL] = settings.use_budget
    weights = Weights(linear=(EXPECTED * used).astype("f"), calibration=EXPECTED_CALIBRATION)
    ask = partial(Trial.of, material.sample, material.scene, material.stock, repeats)
    returning = [ask(fold, signals, True, MOST_RETURNING) for fold, signals in folds]
    newcomers = [ask(fold, signals, False, MOST_NEWCOMERS) for fold, signals in folds]
    for_strangers = np.isin(f.NAMES, list(FOR_STRANGERS))
    linear = [
        _fit_linear(returning, weights, [f.RETURNING, f.SEASONED], used, settings.seed),
        _fit_linear(newcomers, weights, [f.STRANGER], for_strangers, settings.seed),
    ]
    weights = msgspec.structs.replace(weights, linear=np.vstack(linear).astype(np.float32))
    weights = msgspec.structs.replace(
        weights, refiner=_refine(returning, weights, used, settings.seed)
    )
    return msgspec.structs.replace(weights, calibration=_calibrate(returning + newcomers, weights))


def _fit_linear(
    trials: list[Trial], start: Weights, kinds: list[int], used: Bools, seed: int
) -> Doubles:
    """The rows of ``Weights.linear`` for these kinds of traveller."""
    weights = start.linear[kinds].astype(np.float64)
    parts = [trial.choices(start, seed) for trial in trials if trial.size]
    if not parts:
        return weights
    spreads = np.sqrt(
        np.mean([part.features[:, :500].var(axis=2).mean(axis=1) for part in parts], 0)
    )
    varying = used & (spreads > 1e-4)
    others = [(part.kinds[:, kinds], part.offsets, part.chosen) for part in parts]
    choices = Choices(_drained(parts, varying), *map(np.concatenate, zip(*others, strict=True)))
    stiffness = PRIOR_STRENGTH * spreads[varying] ** 2 + LEAST_STIFFNESS
    weights[:, varying] = fit_logit(choices, weights[:, varying], stiffness)
    return weights


def _drained(parts: list[Choices], rows: Bools) -> Floats:
    """Join these rows of the parts' features, emptying ``parts``: they are training's largest."""
    lists = sum(len(part.chosen) for part in parts)
    joined = np.empty((rows.sum(), lists, parts[0].features.shape[2]), np.float32)
    while parts:
        features = parts.pop().features
        lists -= features.shape[1]
        for row, source in zip(joined, np.flatnonzero(rows), strict=True):
            row[lists : lists + features.shape[1]] = features[source]
    return joined


def _refine(trials: list[Trial], weights: Weights, used: Bools, seed: int) -> Refiner | None:
    parts = [
        trial.shortlists(weights, filtered, seed)
        for trial in trials
        for filtered in (False, True)
        if trial.size
    ]
    if not parts:
        return None
    features, *others = zip(*parts, strict=True)
    joined = Shortlists(np.hstack(features), *map(np.concatenate, others))
    return fit_refiner(joined, np.pad(used, (0, f.ROWS - len(used)), constant_values=True), seed)


def _calibrate(trials: list[Trial], weights: Weights) -> Doubles:
    """A second logit, among each traveller's best few products and "something else"."""
    parts = [trial.outcomes(weights, CALIBRATED_ON) for trial in trials if trial.size]
    if not parts:
        return EXPECTED_CALIBRATION
    scores, kinds, chosen = map(np.concatenate, zip(*parts, strict=True))
    features = np.array(np.broadcast_arrays(*calibration_features(scores, kinds)), np.float32)
    choices = Choices(
        np.pad(features, ((0, 0), (0, 0), (0, 1))),
        np.ones((len(scores), 1), np.float32),
        np.pad(np.where(scores > -np.inf, 0, -np.inf), ((0, 0), (0, 1))).astype(np.float32),
        np.column_stack([chosen, 1 - chosen.sum(axis=1)]).astype(np.float32),
    )
    calibration = fit_logit(choices, EXPECTED_CALIBRATION, np.array([20.0, 5, 0.2, 1, 1]))
    calibration[0, 0] = max(calibration[0, 0], 0.05)  # a higher score always has the higher chance
    return calibration
