"""The training kernels, against the objective as the paper writes it."""

import numpy as np
import pytest
from scipy import sparse
from scipy.special import expit

from tripfit.kernels.sparse import Sparse
from tripfit.kernels.vector import padded_rows, width_of
from tripfit.recommender.factors.descent import Examples, Rates, Side, descend
from tripfit.recommender.factors.recipe import Recipe
from tripfit.recommender.factors.sampling import Block, draw
from tripfit.settings import TrainSettings

SIMILARITIES = {
    "svd": np.ones_like,
    "pmf": np.ones_like,
    "cpmf": lambda squares: 1 - squares,
    "gcpmf": lambda squares: np.exp(-squares / (2 * 0.09)) / (2 * np.pi * 0.09),
}
LOSSES = {
    "squared": lambda z, t: (t - expit(z)) ** 2 / 2,
    "logistic": lambda z, t: np.logaddexp(0, z) - t * z,
    "hinge": lambda z, t: np.maximum(0, 1 - (2 * t - 1) * z),
}


def objective(recipe, parameters, item_costs, users, items, targets):
    """Equations 6 and 13, through the logistic. Sampled losses count penalties by example."""
    user_factors, item_factors, user_costs = parameters
    squares = ((user_costs[users] - item_costs[items]) ** 2).sum(axis=1)
    dots = (user_factors[users] * item_factors[items]).sum(axis=1)
    fit = LOSSES[recipe.loss](recipe.offset + SIMILARITIES[recipe.model](squares) * dots, targets)
    if recipe.loss == "squared":
        penalised = [user_factors[np.unique(users)], item_factors[np.unique(items)]]
    else:
        prior = (1 + 30 / np.bincount(users)[users, None]) ** 0.5
        penalised = np.array([user_factors[users] * prior, item_factors[items]]) / (1 + 4) ** 0.5
        squares = squares * targets
    penalty = 0.05 * (penalised[0] ** 2).sum() + 0.005 * (penalised[1] ** 2).sum()
    cost_penalty = 0.2 * squares.sum() * (recipe.model == "gcpmf")
    return fit.sum() + penalty / 2 * (recipe.model != "svd") + cost_penalty / 2


def finite_differences(function, values):
    slopes = np.empty_like(values)
    for index in np.ndindex(values.shape):
        values[index] += 1e-6
        above = function()
        values[index] -= 2e-6
        slopes[index] = (above - function()) / 2e-6
        values[index] += 1e-6
    return slopes


@pytest.mark.parametrize("model", SIMILARITIES)
@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize(("factors", "count"), [(1, 1), (10, 31), (10, 32), (33, 33)])
def test_a_step_of_the_kernel_follows_the_objectives_gradient(model, loss, factors, count):
    rng = np.random.default_rng(count)
    penalties = {"user_penalty": 0.05, "item_penalty": 0.005}
    settings = TrainSettings(model=model, loss=loss, negatives=4, **penalties)
    recipe = Recipe.of(settings, np.float32([1, 2, 5]))
    recipe.offset = -0.4
    users, items = np.divmod(rng.permutation(6 * 9)[:count], 9)
    targets = rng.integers(0, 5, count) / 4 if loss == "squared" else rng.integers(0, 2, count)
    parameters = [rng.normal(size=(rows, factors)) / factors**0.25 for rows in (6, 9)]
    parameters.append(rng.uniform(0.2, 0.8, (6, 2)))
    item_costs = rng.random((9, 2))

    def side(rows, costs, penalties, seen):
        shares = penalties(np.bincount(seen, minlength=len(rows)))
        return Side.of(padded_rows(rows), costs, shares)

    user_side = side(parameters[0], parameters[2], recipe.user_penalties, users)
    item_side = side(parameters[1], item_costs, recipe.item_penalties, items)
    examples, rate = Examples.with_room_for(count), 2e-4
    examples.users[:count], examples.items[:count], examples.targets[:count] = users, items, targets
    rates, width = Rates(rate, rate, rate), width_of(factors)
    descend(user_side, item_side, examples, count, recipe.objective(2), rates, width)

    (user_factors, user_costs), (item_factors, _) = (
        each.unpacked(factors) for each in (user_side, item_side)
    )
    for before, after in zip(parameters, (user_factors, item_factors, user_costs), strict=True):
        slopes = finite_differences(
            lambda: objective(recipe, parameters, item_costs, users, items, targets), before
        )
        np.testing.assert_allclose((before - after) / rate, slopes, rtol=0.01, atol=3e-3)


def test_a_block_yields_its_own_pairs_and_an_even_sample_of_unbooked_items():
    booked = np.random.default_rng(0).random((700, 40)) < 0.1
    matrix = sparse.csr_array(booked.astype(np.float32))
    pairs, block = (
        Sparse(matrix.indptr, matrix.indices, matrix.data).checked(40),
        Block(50, 650, 10, 30, 2.5),
    )
    examples = Examples.with_room_for(block.capacity(pairs))
    count = draw(pairs, block, np.array([2, 0, 1]), 7, np.full(40, -1, np.int32), examples)
    users, items, targets = (column[:count] for column in examples)

    assert (users.min(), users.max(), items.min(), items.max()) == (50, 649, 10, 29)
    assert (booked[users, items] == targets).all()
    assert targets.sum() == booked[50:650, 10:30].sum()
    drawn = booked[50:650].sum(axis=1) * 2.5 / 20 @ ~booked[50:650, 10:30]
    np.testing.assert_allclose(np.bincount(items[targets == 0])[10:], drawn, rtol=0.2)
    assert (np.diff(users) == 0).mean() < 0.02
