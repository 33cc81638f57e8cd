"""The tour paper's protocol: a core, a 5% random test, and four factor models at two sizes."""

import time
from collections.abc import Callable, Iterator, Sequence
from itertools import product

import numpy as np
from msgspec.structs import replace

from tripfit import metrics
from tripfit.data.arrays import Doubles, Ints
from tripfit.data.tables import Dataset
from tripfit.errors import SettingsError
from tripfit.evaluation.paper_data import Fold, Ratings
from tripfit.evaluation.paper_results import (
    PAPER_MODELS,
    RIVALS,
    Claim,
    Curves,
    PaperStudy,
    UserCosts,
)
from tripfit.evaluation.plan import Plan
from tripfit.evaluation.scoreboard import bands
from tripfit.metrics import Interval
from tripfit.progress import task
from tripfit.recommender.factors.model import FactorModel
from tripfit.settings import TrainSettings

FACTORS = (10, 30)
#: The paper's order, as (better, worse).
ORDER = (("gcpmf", "cpmf"), ("cpmf", "pmf"), ("cpmf", "svd"))
#: On both, lower is better.
JUDGED_BY = ("rmse", "mean_rank")
#: Figure 11's groups of users begin at these numbers of training ratings.
RATING_BANDS = (0, 6, 11, 21, 41)
USERS_DRAWN, COSTS_DRAWN = 40, 600


class Trial:
    """One model on one fold."""

    def __init__(self, fold: Fold, score: Callable[[Ints, Ints], Doubles]) -> None:
        ranks = fold.relative_ranks(score)
        self.distribution = metrics.rank_distribution(ranks, np.arange(RIVALS + 1) / RIVALS)
        self.metrics = {
            "mean_rank": float(ranks.mean()),
            "top@2": float(self.distribution[1]),
            "top@20": float(self.distribution[19]),
        }
        self.rmse_by_epoch: list[float] = []
        self.rmse_by_ratings: dict[str, float] = {}
        self.seconds = 0.0

    def record_errors(self, fold: Fold, predicted: Doubles) -> None:
        """RMSE over the test pairs, in all and by their user's number of training ratings."""
        observed = fold.test.ratings
        self.metrics["rmse"] = metrics.rmse(observed, predicted)
        counts = np.bincount(fold.training.users, minlength=fold.n_users)[fold.test.users]
        for name, members in bands(counts, RATING_BANDS, "rating").items():
            self.rmse_by_ratings[name] = metrics.rmse(observed[members], predicted[members])


def study(dataset: Dataset, plan: Plan, settings: TrainSettings) -> PaperStudy:
    """Run every model at every size, on a split of its own for each seed."""
    names = [name for name in PAPER_MODELS if name in plan.models or not plan.models]
    if unknown := set(plan.models) - set(names):
        raise SettingsError(
            f"The paper protocol compares {', '.join(PAPER_MODELS)}. For {min(unknown)}, use "
            "--protocol time."
        )
    ratings = Ratings.of(dataset, plan.core)
    loss = settings.loss or ("squared" if ratings.vary else "logistic")
    sizes = (settings.factors,) if settings.factors else FACTORS
    seeds = [(settings.seed + repeat) % 2**32 for repeat in range(plan.repeats)]
    trials: dict[tuple[str, int], list[Trial]] = {key: [] for key in product(names, sizes)}
    baselines, top_pairs, users = [], [], []
    with task("Running the paper's protocol", len(seeds) * len(trials)) as advance:
        for seed in seeds:
            fold = ratings.fold(seed)
            baselines.append(_baseline(fold, loss == "squared"))
            top_pairs.append(len(fold.top.users))
            learned = {}
            for (name, factors), done in trials.items():
                chosen = replace(settings, model=name, factors=factors, loss=loss, seed=seed)
                model, trial = _train(fold, ratings.costs, chosen)
                done.append(trial)
                if name in ("cpmf", "gcpmf") and factors == sizes[0]:
                    learned[name] = model.user_costs
                advance(1)
            if seed == seeds[0]:
                users = list(_user_costs(ratings, fold, learned, seed))
    return PaperStudy(
        core=plan.core,
        seeds=seeds,
        loss=loss,
        departures=ratings.departures(plan.core, loss),
        statistics=ratings.statistics(len(fold.test.users), round(np.mean(top_pairs))),
        costs=ratings.mean_costs(COSTS_DRAWN, seeds[0]),
        runs=[_curves(name, factors, done, baselines) for (name, factors), done in trials.items()],
        baseline=_curves("baseline", 0, baselines, baselines),
        claims=list(_claims(trials, sizes)),
        users=users,
    )


def _train(fold: Fold, costs: Doubles, settings: TrainSettings) -> tuple[FactorModel, Trial]:
    test, rates = fold.test, settings.loss == "squared"
    errors: list[float] = []
    watching = 0.0

    def watch(_: int, model: FactorModel) -> None:
        nonlocal watching
        began = time.perf_counter()
        errors.append(metrics.rmse(test.ratings, model.predict(test.users, test.items, costs)))
        watching += time.perf_counter() - began

    start = time.perf_counter()
    model = FactorModel.fit(
        *fold.training, costs, fold.n_users, len(costs), settings, watch if rates else None
    )
    seconds = time.perf_counter() - start - watching
    trial = Trial(fold, lambda users, items: model.predict(users, items, costs))
    trial.seconds, trial.rmse_by_epoch = seconds, errors
    if rates:
        trial.record_errors(fold, model.predict(test.users, test.items, costs))
    return model, trial


def _baseline(fold: Fold, rates: bool) -> Trial:
    """The paper has no baseline. Ours predicts the mean rating, and ranks by popularity."""
    popularity = np.bincount(fold.training.items, minlength=fold.n_items).astype(np.float64)
    trial = Trial(fold, lambda _, items: popularity[items])
    if rates:
        trial.record_errors(fold, np.full(len(fold.test.users), fold.training.ratings.mean()))
    return trial


def _curves(name: str, factors: int, trials: Sequence[Trial], baselines: Sequence[Trial]) -> Curves:
    by_ratings = {
        band: [error for t in trials if not np.isnan(error := t.rmse_by_ratings[band])]
        for band in trials[0].rmse_by_ratings
    }
    return Curves(
        model=name,
        factors=factors,
        metrics={m: over_seeds([trial.metrics[m] for trial in trials]) for m in trials[0].metrics},
        leads={m: _lead(trials, baselines, m) for m in JUDGED_BY if m in trials[0].metrics},
        rmse_by_epoch=np.mean([trial.rmse_by_epoch for trial in trials], axis=0).tolist(),
        rank_distribution=np.mean([trial.distribution for trial in trials], axis=0).tolist(),
        rmse_by_ratings={band: float(np.mean(own)) for band, own in by_ratings.items() if own},
        # The median, since the first run also loads or compiles the kernels.
        training_seconds=float(np.median([trial.seconds for trial in trials])),
    )


def _claims(trials: dict[tuple[str, int], list[Trial]], sizes: Sequence[int]) -> Iterator[Claim]:
    for metric, (better, worse), factors in product(JUDGED_BY, ORDER, sizes):
        ours, theirs = trials.get((better, factors)), trials.get((worse, factors))
        if ours and theirs and metric in ours[0].metrics:
            lead = _lead(ours, theirs, metric)
            yield Claim(better=better, worse=worse, metric=metric, factors=factors, lead=lead)


def _lead(ours: Sequence[Trial], theirs: Sequence[Trial], metric: str) -> Interval:
    pairs = zip(ours, theirs, strict=True)
    return over_seeds([other.metrics[metric] - own.metrics[metric] for own, other in pairs])


def over_seeds(values: Sequence[float]) -> Interval:
    """The mean, with Student's 95% interval: a handful of values is too few to resample."""
    from scipy.special import stdtrit

    mean, count = float(np.mean(values)), len(values)
    if count < 2:
        return Interval(mean, np.nan, np.nan)
    half = float(stdtrit(count - 1, 0.975) * np.std(values, ddof=1) / np.sqrt(count))
    return Interval(mean, mean - half, mean + half)


def _user_costs(
    ratings: Ratings, fold: Fold, learned: dict[str, Doubles], seed: int
) -> Iterator[UserCosts]:
    trained = np.unique(fold.training.users)
    for user in np.random.default_rng(seed).permutation(trained)[: USERS_DRAWN * bool(learned)]:
        booked = ratings.costs[fold.training.items[fold.training.users == user]]
        yield UserCosts(
            booked=[(price, days) for price, days in booked.tolist()],
            learned={name: tuple(costs[user].tolist()) for name, costs in learned.items()},
        )
