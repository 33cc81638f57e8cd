import numpy as np
import pytest
from scipy import sparse

from tripfit.kernels.threads import limit_threads
from tripfit.recommender import als


def bookings(users, items, share, seed=0):
    rng = np.random.default_rng(seed)
    booked = rng.random((users, items), np.float32) < share
    return sparse.csr_array(booked * rng.uniform(1, 20, (users, items)).astype(np.float32))


def runs(matrix):
    return matrix.indptr, matrix.indices, matrix.data


def exact_rows(fixed, confidences, penalty):
    ridge = penalty * np.eye(fixed.shape[1])
    return np.array(
        [
            np.linalg.solve(fixed.T * np.where(row > 0, row, 1) @ fixed + ridge, row @ fixed)
            for row in confidences.toarray()
        ]
    )


def objective(users, items, confidences, penalty):
    weights = confidences.toarray()
    errors = np.where(weights > 0, weights, 1) * ((weights > 0) - users @ items.T) ** 2
    return errors.sum() + penalty * ((users**2).sum() + (items**2).sum())


@pytest.mark.parametrize("factors", [1, 16, 31, 33])
@pytest.mark.parametrize("n_items", [1, 33, 300])
def test_fold_in_solves_the_normal_equations(factors, n_items):
    fixed = np.random.default_rng(1).normal(size=(n_items, factors)).astype(np.float32)
    matrix = bookings(20, n_items, 0.2)
    solver = als.Solver(fixed, 0.5)
    expected = exact_rows(fixed, matrix, 0.5)
    np.testing.assert_allclose(solver.solve_rows(*runs(matrix)), expected, atol=3e-3)
    warm = solver.solve_rows(*runs(matrix), start=expected, steps=1)
    np.testing.assert_allclose(warm, expected, atol=1e-4)


def test_a_row_is_the_same_alone_and_against_part_of_the_other_side():
    fixed = np.random.default_rng(1).normal(size=(200, 8)).astype(np.float32)
    matrix = bookings(9, 50, 0.2)
    batch = als.Solver(fixed, 1).solve_rows(*runs(matrix))
    alone = als.Solver(fixed[:50], 1, als.gram(fixed)).solve_rows(*runs(matrix[[4]]))
    assert alone.tolist() == batch[[4]].tolist()


def test_training_comes_as_low_as_exact_alternation():
    matrix = bookings(150, 80, 0.1)
    items = als.initial_factors(80, 10, seed=3)
    for _ in range(15):
        users = exact_rows(items, matrix, 2)
        items = exact_rows(users, matrix.T, 2)
    fitted = als.fit(*runs(matrix), 80, 10, 15, 2, seed=3)
    assert objective(*fitted, matrix, 2) < 1.02 * objective(users, items, matrix, 2)


def test_training_has_the_same_bits_on_any_thread_count():
    matrix, results = bookings(40_000, 40, 0.2), []
    for threads in (1, 4):
        with limit_threads(threads):
            results.append(np.vstack(als.fit(*runs(matrix), 40, 8, 2, 1, seed=0)))
    np.testing.assert_array_equal(*results)


@pytest.mark.parametrize(("users", "items", "share"), [(0, 3, 1), (3, 0, 1), (3, 3, 0), (1, 2, 1)])
def test_next_to_no_data_and_no_penalty_give_finite_factors(users, items, share):
    fitted = als.fit(*runs(bookings(users, items, share)), items, 16, 5, 0, seed=0)
    assert [side.shape for side in fitted] == [(users, 16), (items, 16)]
    assert np.isfinite(np.vstack(fitted)).all()


def test_an_item_out_of_range_is_refused():
    with pytest.raises(ValueError, match="columns from 0 to 2"):
        als.Solver(np.ones((3, 4), np.float32), 1).solve_rows([0, 1], [3], [1])
