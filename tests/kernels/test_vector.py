import sys

import numpy as np
import pytest

from tripfit.kernels import vector as v
from tripfit.kernels.jit import kernel
from tripfit.kernels.vector import LANES
from tripfit.kernels.vector_math import exp


@kernel
def row_arithmetic(left, right, out, width):
    a, b = v.load(left, 0, width), v.load(v.pointer(right, 0), 0, width)
    v.prefetch(left, 10**9, width)
    v.store(out, 0, v.select(a > b, v.fma(a, 2, b), 1.0 - a / b))
    return v.total(a * b)


@kernel
def exponentiate(values, exps):
    for start in range(0, len(values), LANES):
        v.store(exps, start, exp(v.load(values, start, LANES)))


@kernel
def look_up_lowest_bits(bits, table, out):
    lanes = v.load(bits, 0, LANES)
    v.store(out, 0, v.gather(table, 1, v.lowest_bit(lanes)))
    return v.lane_bits((lanes & 1) == 1)


@pytest.mark.parametrize("columns", [1, 33])
def test_operators_work_lane_by_lane_at_any_width(columns):
    a, b = np.random.default_rng(0).uniform(1, 2, (2, v.padded(columns))).astype(np.float32)
    out = np.empty_like(a)
    dot = row_arithmetic(a, b, out, v.width_of(columns))
    np.testing.assert_array_equal(out, np.where(a > b, a * 2 + b, 1 - a / b))
    assert dot == pytest.approx(a @ b, rel=1e-6)


def test_exp_is_accurate_over_its_whole_range():
    values = np.linspace(-87, 87, 16_000, dtype=np.float32)
    exps = np.empty_like(values)
    exponentiate(values, exps)
    np.testing.assert_allclose(exps, np.exp(values.astype(float)), rtol=4e-7)


def test_exp_saturates_and_keeps_nan():
    values = np.resize(np.float32([-np.inf, np.inf, np.nan, 0]), LANES)
    exps = np.empty_like(values)
    exponentiate(values, exps)
    np.testing.assert_allclose(exps[:4], [np.exp(-87), np.exp(87), np.nan, 1], rtol=1e-6)


def test_integer_lanes_index_a_table_and_masks_become_bits():
    bits = np.arange(LANES, dtype=np.int32)
    out = np.empty(LANES)
    assert look_up_lowest_bits(bits, np.arange(34.0), out) == 0xAAAA
    assert out.tolist() == [33, 1, 2, 1, 3, 1, 2, 1, 4, 1, 2, 1, 3, 1, 2, 1]


@pytest.mark.parametrize("shape", [(0, 3), (1, 0), (5, 16), (5, 17)])
def test_padded_rows_are_aligned_copies(shape):
    copy = v.padded_rows(np.ones(shape))
    assert copy.shape[1] % LANES == 0
    assert copy.size == 0 or copy.ctypes.data % 64 == 0
    assert copy.sum() == copy[:, : shape[1]].sum() == np.prod(shape)


@kernel
def sum_neighbours_and_runs(values, pairs, runs):
    lanes = v.load(values, 0, 64)
    v.store(pairs, 0, v.pair_sums(lanes))
    v.store(runs, 0, v.folded(lanes))


def test_partial_sums_take_the_right_lanes():
    values = np.arange(64, dtype=np.float32) ** 2
    pairs, runs = np.empty(32, np.float32), np.empty(LANES, np.float32)
    sum_neighbours_and_runs(values, pairs, runs)
    np.testing.assert_array_equal(pairs, values.reshape(-1, 2).sum(axis=1))
    np.testing.assert_array_equal(runs, values.reshape(-1, LANES).sum(axis=0))


@kernel
def sum_borrowed_rows(tables):
    (rows, (_, weights)), total = v.borrowed(tables), 0.0
    for row in rows:
        total += (row[1:] * weights).sum()
    return total


def test_borrowed_arrays_read_the_same_and_keep_their_counts():
    rows, weights = np.arange(12.0).reshape(4, 3), np.array([1.0, -2.0])
    counts = sys.getrefcount(rows), sys.getrefcount(weights)
    assert sum_borrowed_rows((rows, (7, weights))) == (rows[:, 1:] @ weights).sum()
    assert (sys.getrefcount(rows), sys.getrefcount(weights)) == counts
