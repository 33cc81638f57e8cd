import numpy as np
import pytest

from tripfit.kernels import dense
from tripfit.kernels.vector import padded_rows


@pytest.mark.parametrize("count", [0, 1, 5, 7, 129, 33_000])
@pytest.mark.parametrize("columns", [1, 16, 17, 100])
def test_gram_and_product_agree_with_numpy(count, columns):
    rng = np.random.default_rng(0)
    rows, matrix = (rng.integers(-3, 4, (size, columns)) * 1.0 for size in (count, columns))
    padded = padded_rows(rows)
    np.testing.assert_array_equal(dense.gram(padded, columns), rows.T @ rows)
    dense.multiply(padded, padded_rows(matrix))
    np.testing.assert_array_equal(padded, padded_rows(rows @ matrix))


def test_cholesky_gives_the_factor_and_its_inverse():
    rows = np.random.default_rng(0).normal(size=(20, 7))
    lower, inverse = dense.cholesky(rows.T @ rows)
    np.testing.assert_allclose(lower, np.linalg.cholesky(rows.T @ rows), atol=1e-12)
    np.testing.assert_allclose(inverse @ lower, np.eye(7), atol=1e-12)
