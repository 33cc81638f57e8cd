import numpy as np
import pytest
from scipy import sparse

from tripfit.kernels.panels import pack_items
from tripfit.kernels.similarity import QUADRATIC, Similarity
from tripfit.kernels.sparse import Sparse
from tripfit.kernels.topk import top_k


def rows_of(dense):
    matrix = sparse.csr_array(dense)
    return Sparse(matrix.indptr, matrix.indices, matrix.data)


def eighths(rng, *shape, share=1.0):
    """Numbers whose sums and products are exact, and often tie."""
    return np.float32(rng.integers(-8, 9, shape) / 8 * (rng.random(shape) < share))


def assert_best(found, scores, k):
    scores = np.pad(scores, ((0, 0), (0, k)), constant_values=-np.inf)
    rows = np.argsort(-scores, axis=1, kind="stable")[:, :k]
    best = np.take_along_axis(scores, rows, axis=1)
    np.testing.assert_array_equal(found[0], np.where(best > -np.inf, rows, -1))
    np.testing.assert_array_equal(found[1], best)


@pytest.mark.parametrize(
    ("users", "items"), [(0, 5), (3, 0), (1, 1), (17, 63), (33, 65), (40, 999)]
)
@pytest.mark.parametrize(("columns", "factors"), [(0, None), (1, 0), (7, 4), (33, None)])
@pytest.mark.parametrize("k", [1, 16, 33, 70])
def test_every_term_and_filter_agrees_with_the_full_matrix(users, items, columns, factors, k):
    rng = np.random.default_rng([users, items, columns, k])
    vectors, bias = eighths(rng, items, columns), np.float32(rng.integers(-30, 1, items))
    groups, eligible = rng.integers(-1, 5, items), rng.random(items) < 0.8
    prices, days = rng.choice([np.nan, 1, 2, 3], (2, items))
    max_price, max_days = rng.choice([np.inf, np.inf, 0, 2], (2, users))
    group, tastes = rng.choice([-1, -1, -1, 0, 4, 9], users), eighths(rng, users, columns)
    item_terms, group_terms = (
        32 * eighths(rng, users, items, share=0.05),
        8 * eighths(rng, users, 7),
    )
    item_terms[rng.random(item_terms.shape) < 0.05] = -np.inf
    history, neighbours = eighths(rng, users, 6, share=0.4), 16 * eighths(rng, 6, items, share=0.1)

    scores = tastes @ vectors.T + bias + item_terms + history @ neighbours
    scores += np.where(groups >= 0, group_terms[:, groups], 0)
    allowed = eligible & ((group[:, None] < 0) | (group[:, None] == groups))
    for values, caps in ((prices, max_price[:, None]), (days, max_days[:, None])):
        allowed &= (values <= caps) | np.isinf(caps)

    panels = pack_items(vectors, bias, groups, prices, days, factors=factors)
    found = top_k(
        panels,
        tastes,
        k,
        eligible=eligible,
        item_terms=rows_of(item_terms),
        group_links=(rows_of(group_terms / 2), rows_of(2 * np.eye(7))),
        links=(rows_of(history), panels.link(rows_of(neighbours))),
        max_price=max_price,
        max_days=max_days,
        group=group,
    )
    assert_best(found, np.where(allowed, scores, -np.inf), k)


@pytest.mark.parametrize("factors", [0, 8, 12])
def test_pruning_a_long_tail_loses_nothing_and_a_batch_equals_its_users_alone(factors):
    rng = np.random.default_rng(1)
    vectors = rng.normal(size=(3000, 12)) * rng.pareto(2, (3000, 1))
    panels = pack_items(vectors, rng.normal(size=3000), prices=vectors[:, -1], factors=factors)
    tastes = rng.normal(size=(35, 12))
    rows, scores = top_k(panels, tastes, 5)
    for user in range(35):
        all_rows, all_scores = top_k(panels, tastes[user : user + 1], 3000)
        assert rows[user].tolist() == all_rows[0, :5].tolist()
        assert scores[user].tolist() == all_scores[0, :5].tolist()


@pytest.mark.parametrize("n_groups", [3, 40, 2000])
def test_panels_of_one_group_of_a_few_and_of_many_lose_nothing(n_groups):
    rng = np.random.default_rng(n_groups)
    vectors, tastes = eighths(rng, 6000, 3), eighths(rng, 20, 3)
    bias, groups = np.float32(rng.integers(-20, 1, 6000)), rng.integers(n_groups, size=6000)
    terms = 16 * eighths(rng, 20, n_groups, share=0.3)
    panels = pack_items(vectors, bias, groups, factors=1)
    groups[:5] = groups[5:10]
    panels = panels.with_rows(range(5), vectors[:5], bias[:5], groups[:5])
    found = top_k(panels, tastes, 10, group_links=(rows_of(np.eye(20)), rows_of(terms)))
    assert_best(found, tastes @ vectors.T + bias + terms[:, groups], 10)


def test_a_column_beside_its_square_loses_nothing():
    rng = np.random.default_rng(3)
    prices, days = 2 * eighths(rng, 2, 5000)
    vectors = np.column_stack([prices**0, prices, prices**2, prices**4, days, days**2])
    bias, tastes = eighths(rng, 5000) / 4, eighths(rng, 200, 6, share=0.7)
    panels = pack_items(vectors, bias, prices=prices, days=days, factors=0)
    vectors[:3, 2] = -1  # no longer squares
    panels = panels.with_rows(range(3), vectors[:3], bias[:3])
    assert_best(top_k(panels, tastes, 10), tastes @ vectors.T + bias, 10)


@pytest.mark.parametrize("similarity", [QUADRATIC, Similarity.density(0.09)])
def test_cost_similarity_multiplies_the_dot_product(similarity):
    rng = np.random.default_rng(2)
    vectors, tastes = rng.normal(size=(900, 2)) * rng.random((900, 1)), rng.normal(size=(20, 2))
    costs, user_costs = rng.uniform(-1, 2, (900, 2)), rng.random((20, 2))
    squares = ((user_costs[:, None] - costs) ** 2).sum(axis=2)
    alike = np.exp(-squares / 0.18) / (0.18 * np.pi) if similarity.gaussian else 1 - squares
    panels = pack_items(vectors, np.zeros(900), costs=costs, similarity=similarity)
    _, scores = top_k(panels, tastes, 4, user_costs=user_costs)
    np.testing.assert_allclose(scores, -np.sort(-alike * (tastes @ vectors.T))[:, :4], atol=1e-5)


def test_replaced_rows_count_in_the_copy_alone():
    panels = pack_items(np.zeros((500, 1)), -np.arange(500.0), prices=np.full(500, 9.0))
    patched = panels.with_rows([499], [[1000.0]], [-499], groups=[3], prices=[1])
    assert top_k(patched, [[1]], 2)[0].tolist() == [[499, 0]]
    assert top_k(patched, [[0]], 2, max_price=[5], group=[3])[0].tolist() == [[499, -1]]
    assert top_k(panels, [[1]], 2)[0].tolist() == [[0, 1]]


@pytest.mark.parametrize(
    "options",
    [
        {"item_terms": ([0, 1], [5], [1.0])},
        {"item_terms": ([0, 1], [-1], [1.0])},
        {"item_terms": ([0, 2], [0], [1.0])},
        {"item_terms": ([0], [], [])},
        {"group_links": (([0, 1], [0], [1.0]), ([0, 1], [-1], [1.0]))},
        {"group_links": (([0, 1], [1], [1.0]), ([0, 1], [0], [1.0]))},
        {"eligible": [True] * 4},
        {"max_price": [1, 2]},
        {
            "links": (
                ([0, 0], [], []),
                pack_items(np.ones((5, 2)), np.ones(5)).link(rows_of(np.eye(5))),
            )
        },
    ],
)
def test_shapes_and_indices_are_refused_before_the_kernel(options):
    with pytest.raises(ValueError, match="expected"):
        top_k(pack_items(np.ones((5, 2)), np.ones(5)), np.ones((1, 2)), 3, **options)
