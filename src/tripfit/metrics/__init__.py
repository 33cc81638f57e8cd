"""Metrics, intervals and splits, as plain functions of arrays."""

from tripfit.metrics.bootstrap import Bootstrap, Interval, mean_interval, paired_difference
from tripfit.metrics.lists import (
    coverage,
    diversity,
    jaccard,
    novelty,
    over_budget,
    serendipity,
    spearman,
)
from tripfit.metrics.predictions import (
    auc,
    calibration,
    calibration_error,
    interval_coverage,
    interval_score,
    log_loss,
    rank_distribution,
    relative_ranks,
    rmse,
)
from tripfit.metrics.ranking import (
    average_precision,
    ndcg,
    precision,
    ranking_metrics,
    recall,
    reciprocal_rank,
)
from tripfit.metrics.splits import k_core, random_holdout, time_cutoff

__all__ = [
    "Bootstrap",
    "Interval",
    "auc",
    "average_precision",
    "calibration",
    "calibration_error",
    "coverage",
    "diversity",
    "interval_coverage",
    "interval_score",
    "jaccard",
    "k_core",
    "log_loss",
    "mean_interval",
    "ndcg",
    "novelty",
    "over_budget",
    "paired_difference",
    "precision",
    "random_holdout",
    "rank_distribution",
    "ranking_metrics",
    "recall",
    "reciprocal_rank",
    "relative_ranks",
    "rmse",
    "serendipity",
    "spearman",
    "time_cutoff",
]
