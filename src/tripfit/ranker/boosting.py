"""Small trees on top of the additive score, learned by LightGBM under the same choice model."""

import os
from types import ModuleType
from typing import TYPE_CHECKING, Any

import numpy as np

from tripfit import progress
from tripfit.data.arrays import Doubles, Floats
from tripfit.errors import TripfitError
from tripfit.kernels.threads import thread_count
from tripfit.ranker.describer import Column
from tripfit.ranker.logit import Choices

if TYPE_CHECKING:
    from lightgbm import Booster

#: Every tree costs every live request some time, so there are never more than this.
MAX_TREES = 300
#: Boosting stops when this many trees in a row have not helped the held-out lists.
PATIENCE = 40
#: Those lists are scored after every so many trees.
STRIDE = 10


def import_lightgbm() -> ModuleType:
    """LightGBM, with threads that sleep while they wait: spinning ones stall on a busy machine."""
    os.environ.setdefault("OMP_WAIT_POLICY", "passive")
    try:
        import lightgbm
    except OSError as error:
        raise TripfitError(
            f"Training on searches needs LightGBM, which could not be loaded ({error}). Install "
            "the OpenMP runtime: `apt-get install libgomp1`, `dnf install libgomp` or "
            "`brew install libomp`."
        ) from error
    return lightgbm


def tree_parameters(lists: int, seed: int) -> dict[str, Any]:
    """LightGBM's settings for a log with so many clicked lists: the more, the larger the trees."""
    size = float(np.clip(np.log10(max(lists, 1) / 1000) / 2, 0, 1))  # 0 at 1,000; 1 at 100,000
    return {
        "num_leaves": round(8 * 3**size),
        "learning_rate": 0.04 * 3**size,
        "min_data_in_leaf": 20,
        "min_sum_hessian_in_leaf": 5.0,
        "lambda_l2": 50.0,
        "feature_fraction": 0.3,
        "extra_trees": size < 1,
        "max_bin": 63,
        # Sorting the default 200,000 rows for those bins is a seventh of a small log's training.
        "bin_construct_sample_cnt": int(np.clip(2 * lists, 20_000, 200_000)),
        "cat_smooth": 50.0,
        "cat_l2": 50.0,
        "max_cat_threshold": 8,
        "seed": seed % 2**31,
        # Each feature's histogram is then summed by one thread, in the rows' order.
        "force_col_wise": True,
        "deterministic": True,
        "feature_pre_filter": False,
        "num_threads": thread_count(),
        "verbosity": -1,
    }


class Boosting:
    """Trees being added to the scores ``base``. On a cluster, each worker has one."""

    def __init__(
        self,
        features: Floats,
        choices: Choices,
        base: Doubles,
        columns: list[Column],
        parameters: dict[str, Any],
    ) -> None:
        lightgbm = import_lightgbm()
        parameters = {**parameters, "objective": "none"}
        categorical = [at for at, column in enumerate(columns) if column.categorical]
        rows = lightgbm.Dataset(
            features, np.zeros(len(features)), categorical_feature=categorical, params=parameters
        )
        self.booster: Booster = lightgbm.Booster(parameters, rows)
        self._choices = Choices(choices.lengths, choices.gains, choices.bias + base)

    def _slopes(self, scores: Doubles, _: object) -> tuple[Doubles, Doubles]:
        shares = self._choices.shares(scores)
        expected = self._choices.expected(shares)
        return expected - self._choices.gains, expected * (1 - shares)

    def add_tree(self) -> bool:
        """Add one tree, and say whether it found anything to split."""
        return not self.booster.update(fobj=self._slopes)

    def run(self, trees: int) -> Booster:
        """Add ``trees`` trees. Workers must all be asked for the same number."""
        with progress.task("Growing trees", trees) as advance:
            for _ in range(trees):
                self.add_tree()
                advance(1)
        return self.booster

    def run_until_stale(
        self, features: Floats, choices: Choices, base: Doubles, most: int
    ) -> tuple[int, Doubles]:
        """The number of trees that is best for these held-out lists, and their scores with it."""
        best_loss, best = choices.loss(choices.shares(base)), (0, base)
        scores = base
        with progress.task("Choosing the number of trees", most) as advance:
            for trees in range(0, most, STRIDE):
                added = sum(self.add_tree() for _ in range(min(STRIDE, most - trees)))
                if not added or trees - best[0] >= PATIENCE:
                    break
                latest = self.booster.current_iteration() - added
                gained = self.booster.predict(features, latest, added, raw_score=True)
                scores = scores + np.asarray(gained)
                if (loss := choices.loss(choices.shares(scores))) < best_loss:
                    best_loss, best = loss, (trees + added, scores)
                advance(added)
        return best
