"""A travel recommender that knows what people can afford.

>>> model = tripfit.train(bookings="bookings.csv", catalog="catalog.csv")
>>> model.recommend(["u17"], k=10, max_price=1500)

Names are imported when first used, so that ``import tripfit`` and ``tripfit --help`` are instant.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from tripfit.errors import DataError, ModelFileError, SettingsError, TripfitError

if TYPE_CHECKING:
    from tripfit import metrics
    from tripfit.evaluation import Evaluation, evaluate
    from tripfit.evaluation.experiment import estimate_ab
    from tripfit.evaluation.frontier import estimate_frontier
    from tripfit.evaluation.offpolicy import estimate_policy
    from tripfit.market.policy import Policy
    from tripfit.model.model import Model, load
    from tripfit.model.training import check, train
    from tripfit.report import write_report
    from tripfit.simulation import simulate

__version__ = "0.1.0"
__all__ = [
    "DataError",
    "Evaluation",
    "Model",
    "ModelFileError",
    "Policy",
    "SettingsError",
    "TripfitError",
    "check",
    "estimate_ab",
    "estimate_frontier",
    "estimate_policy",
    "evaluate",
    "load",
    "metrics",
    "simulate",
    "train",
    "write_report",
]

_HOMES = {
    "Evaluation": "evaluation",
    "Model": "model.model",
    "Policy": "market.policy",
    "check": "model.training",
    "estimate_ab": "evaluation.experiment",
    "estimate_frontier": "evaluation.frontier",
    "estimate_policy": "evaluation.offpolicy",
    "evaluate": "evaluation",
    "load": "model.model",
    "simulate": "simulation",
    "train": "model.training",
    "write_report": "report",
}


def __getattr__(name: str) -> object:
    if name == "metrics":
        return import_module("tripfit.metrics")
    if name in _HOMES:
        return getattr(import_module(f"tripfit.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'tripfit' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
