"""Comparisons of models on held-out data, the tour paper's protocol, and estimates from logs."""

from tripfit.evaluation.outcome import Evaluation
from tripfit.evaluation.protocols import evaluate

__all__ = ["Evaluation", "evaluate"]
