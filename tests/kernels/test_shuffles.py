import os
import subprocess
import sys

import numba
import numpy as np

from tripfit.kernels import vector as v
from tripfit.kernels.shuffles import TABLE, look_up, transpose
from tripfit.kernels.vector import LANES


@numba.njit
def transpose_corner(source, target):
    transpose(v.pointer(source, 1), source.shape[1], v.pointer(target, 2), target.shape[1])


@numba.njit
def look_up_all(table, indices, out):
    v.store(out, 0, look_up(table, 3, v.load(indices, 0, TABLE)))


def test_a_square_is_transposed_and_nothing_else_is_touched():
    source = np.arange(LANES * 19, dtype=np.float32).reshape(LANES, 19)
    target, expected = np.zeros((2, LANES, 21), np.float32)
    transpose_corner(source, target)
    expected[:, 2 : 2 + LANES] = source[:, 1 : 1 + LANES].T
    np.testing.assert_array_equal(target, expected)


def test_look_ups_read_an_index_by_its_low_bits():
    rng = np.random.default_rng(0)
    table, out = rng.normal(size=3 + TABLE), np.empty(TABLE)
    for indices in rng.permutation(2 * TABLE).astype(np.int32).reshape(2, -1):
        look_up_all(table, indices, out)
        np.testing.assert_array_equal(out, table[3 + indices % TABLE])


def test_both_hold_on_a_processor_with_no_wide_vectors():
    command = [sys.executable, "-m", "pytest", "-q", __file__, "-k", "not no_wide_vectors"]
    subprocess.run(command, env=os.environ | {"NUMBA_CPU_NAME": "generic"}, check=True)
