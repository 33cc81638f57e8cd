"""How good ranked lists are. Each function gives one value for each list.

``grades`` say how relevant each item is, 0 being not at all. They are one list, a matrix with a
list in each row, or many lists end to end with their ``lengths``. ``scores`` have the same shape,
and higher is better; without them the lists are taken as already ranked.

The rules, for every metric:

- Tied items take each of their orders with equal chance, and the metric is the mean over them.
- A score of NaN or -inf marks an item that was not returned. If relevant, it counts as missed.
- A list with no relevant item, or with no item returned, scores 0.
"""

import re
from collections.abc import Iterable

import numpy as np
from numpy.typing import ArrayLike

from tripfit.data.arrays import Doubles, Longs
from tripfit.errors import DataError, SettingsError, did_you_mean
from tripfit.kernels.threads import parallel_map, spans
from tripfit.metrics.inputs import vectors
from tripfit.metrics.ranking_kernel import METRICS, measure_lists

LISTS_PER_PIECE = 1 << 16
HIGHEST_GRADE = 100  # 2^grade has to stay finite in a sum


def ranking_metrics(
    names: Iterable[str],
    grades: ArrayLike,
    scores: ArrayLike | None = None,
    lengths: ArrayLike | None = None,
) -> dict[str, Doubles]:
    """Several metrics, named like ``"ndcg@10"`` or ``"mrr"``, in one pass for each cutoff."""
    wanted = {name: _parse(name) for name in names}
    lists = _lists(grades, scores, lengths)
    measured = {k: _measure(*lists, k) for k in {k for _, k in wanted.values()}}
    return {name: measured[k][:, column].copy() for name, (column, k) in wanted.items()}


def ndcg(
    grades: ArrayLike,
    scores: ArrayLike | None = None,
    lengths: ArrayLike | None = None,
    k: int | None = None,
) -> Doubles:
    """Σ (2^grade − 1) / log2(rank + 1) over the first ``k``, as a share of the best possible."""
    return _one("ndcg", k, grades, scores, lengths)


def reciprocal_rank(
    grades: ArrayLike,
    scores: ArrayLike | None = None,
    lengths: ArrayLike | None = None,
    k: int | None = None,
) -> Doubles:
    """1 / rank of the first relevant item, or 0 if that is past ``k``. Its mean is MRR."""
    return _one("mrr", k, grades, scores, lengths)


def average_precision(
    grades: ArrayLike,
    scores: ArrayLike | None = None,
    lengths: ArrayLike | None = None,
    k: int | None = None,
) -> Doubles:
    """Σ precision at each hit in the first ``k``, over all relevant items. Its mean is MAP."""
    return _one("map", k, grades, scores, lengths)


def recall(
    grades: ArrayLike,
    scores: ArrayLike | None = None,
    lengths: ArrayLike | None = None,
    k: int | None = None,
) -> Doubles:
    """The share of relevant items that are in the first ``k``."""
    return _one("recall", k, grades, scores, lengths)


def precision(
    grades: ArrayLike,
    scores: ArrayLike | None = None,
    lengths: ArrayLike | None = None,
    k: int | None = None,
) -> Doubles:
    """The share of the first ``k`` places that hold a relevant item. Empty places count."""
    return _one("precision", k, grades, scores, lengths)


def _one(
    metric: str,
    k: int | None,
    grades: ArrayLike,
    scores: ArrayLike | None,
    lengths: ArrayLike | None,
) -> Doubles:
    name = metric if k is None else f"{metric}@{k}"
    return ranking_metrics([name], grades, scores, lengths)[name]


def _parse(name: str) -> tuple[int, int]:
    """The kernel's column for a metric, and its cutoff or 0."""
    metric, at, k = name.partition("@")
    if metric not in METRICS or (at and not re.fullmatch(r"[1-9]\d{0,8}", k)):
        raise SettingsError(
            f"Unknown metric {name!r}. Use one of {', '.join(METRICS)}, alone or with a cutoff "
            f"of at least 1, as in 'ndcg@10'.{did_you_mean(name, METRICS)}"
        )
    return METRICS.index(metric), int(k or 0)


def _lists(
    grades: ArrayLike, scores: ArrayLike | None, lengths: ArrayLike | None
) -> tuple[Doubles, Doubles, Longs]:
    """Check everything that the kernel will not."""
    table = np.atleast_2d(np.asarray(grades))
    lengths = np.full(len(table), table.shape[1]) if lengths is None else lengths
    sizes = np.asarray(lengths, dtype=np.int64).reshape(-1)
    flat, keys = vectors(grades=table, scores=-np.arange(table.size) if scores is None else scores)
    if sizes.sum() != len(flat) or ((sizes < 0) | (sizes > len(flat))).any():
        raise DataError(f"Give list lengths from 0 that add up to the {len(flat):,} grades.")
    if len(flat) and not 0 <= flat.min() <= flat.max() <= HIGHEST_GRADE:
        raise DataError(f"Give grades from 0 to {HIGHEST_GRADE}, with none missing.")
    return _read_only(flat), _read_only(keys), np.concatenate([[0], sizes.cumsum()])


def _read_only(values: Doubles) -> Doubles:
    """One type for arrays from NumPy and from Polars, so that the kernel is compiled once."""
    view = np.ascontiguousarray(values).view()
    view.flags.writeable = False
    return view


def _measure(grades: Doubles, scores: Doubles, offsets: Longs, k: int) -> Doubles:
    discounts = 1 / np.log2(np.arange(np.diff(offsets).max(initial=0)) + 2.0)
    out = np.zeros((len(offsets) - 1, len(METRICS)))

    def measure(span: tuple[int, int]) -> None:
        start, stop = span
        measure_lists(grades, scores, offsets[start : stop + 1], k, discounts, out[start:stop])

    parallel_map(measure, spans(len(out), LISTS_PER_PIECE))
    return out
