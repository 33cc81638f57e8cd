import msgspec
import numpy as np
import pytest
from scipy import sparse

from tripfit.errors import DataError, SettingsError
from tripfit.kernels.threads import limit_threads
from tripfit.kernels.topk import top_k
from tripfit.recommender.factors import training
from tripfit.recommender.factors.model import FactorModel
from tripfit.settings import TrainSettings

MODELS, LOSSES = ["svd", "pmf", "cpmf", "gcpmf"], ["squared", "logistic", "hinge"]
N_USERS, N_ITEMS = 400, 60
#: The first half of the items is cheap and short, and the second dear and long.
COSTS = np.stack([np.linspace(100, 5000, N_ITEMS), np.linspace(2, 15, N_ITEMS)], axis=1)


def planted():
    """Even users book cheap items, and odd users dear ones. Everyone rates odd items higher."""
    rng = np.random.default_rng(0)
    suits = np.arange(N_USERS)[:, None] % 2 == np.arange(N_ITEMS) // 30
    users, items = np.nonzero(rng.random(suits.shape) < np.where(suits, 0.3, 0.03))
    return users, items, rng.integers(1, 3, len(users)) + 3 * (items % 2)


USERS, ITEMS, RATINGS = planted()


def fit(model="gcpmf", *, rows=slice(None), costs=COSTS, ratings=RATINGS, on_epoch=None, **options):
    settings = TrainSettings(model=model, **{"factors": 10} | options)
    pairs = USERS[rows], ITEMS[rows], ratings[rows]
    return FactorModel.fit(*pairs, costs, N_USERS, N_ITEMS, settings, on_epoch)


def best(model, tastes, k=5, costs=COSTS):
    return top_k(model.pack(costs), tastes.factors, k, user_costs=tastes.costs)


def history(users):
    matrix = sparse.csr_array((RATINGS, (USERS, ITEMS)))[users]
    return matrix.indptr, matrix.indices, matrix.data


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("loss", ["logistic", "hinge"])
def test_trained_and_folded_in_users_get_their_own_half(name, loss):
    model, users = fit(name, loss=loss), np.arange(N_USERS)
    for tastes in (model.trained, model.fold_in(*history(users), COSTS)):
        assert (best(model, tastes)[0] // 30 == users[:, None] % 2).mean() > 0.9


@pytest.mark.parametrize("name", MODELS)
def test_squared_loss_predicts_held_out_ratings_better_than_their_mean(name):
    held = np.arange(len(USERS)) % 10 == 0
    predicted = fit(name, loss="squared", rows=~held).predict(USERS[held], ITEMS[held], COSTS)
    assert 1 < predicted.min() < predicted.max() < 5
    assert np.sqrt(np.mean((predicted - RATINGS[held]) ** 2)) < 0.9 * RATINGS[held].std()


@pytest.mark.parametrize("name", MODELS)
def test_top_k_score_and_terms_agree_even_for_a_new_item(name):
    model, costs = fit(name, epochs=3), np.vstack([COSTS, [np.nan, 99]])
    items, scores = best(model, model.trained, N_ITEMS + 1, costs)
    pairs = np.repeat(np.arange(N_USERS), N_ITEMS + 1), items.ravel()
    np.testing.assert_allclose(model.score(model.trained, *pairs, costs), scores.ravel(), atol=1e-4)
    terms = model.terms(model.trained, *pairs, costs)
    np.testing.assert_allclose(sum(terms.values()), scores.ravel(), atol=1e-4)
    assert terms["cost fit"].any() == (name in ("cpmf", "gcpmf"))


@pytest.mark.parametrize("loss", ["squared", "logistic"])
def test_threads_and_row_order_do_not_change_a_bit(loss, monkeypatch):
    monkeypatch.setattr(training, "_FEWEST_EXAMPLES_A_BLOCK", 100)
    with limit_threads(1):
        one = fit(loss=loss, epochs=3)
    with limit_threads(4):
        other = fit(loss=loss, epochs=3, rows=np.random.default_rng(1).permutation(len(USERS)))
    for field in ("user_factors", "item_factors", "user_points"):
        np.testing.assert_array_equal(getattr(one, field), getattr(other, field))
    assert (one.item_factors != fit(loss=loss, epochs=3, seed=1).item_factors).any()


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("loss", LOSSES)
def test_an_absurd_learning_rate_names_the_epoch_and_the_setting(name, loss):
    with pytest.raises(SettingsError, match=r"diverged in epoch 1\. Lower learning_rate"):
        fit(name, loss=loss, learning_rate=1e4)


@pytest.mark.parametrize("name", ["cpmf", "gcpmf"])
@pytest.mark.parametrize("cost", [np.nan, 250.0])
def test_without_differing_costs_the_model_is_pmf_and_says_so(name, cost, caplog):
    costs = np.full((N_ITEMS, 2), cost)
    model, pmf = (fit(each, costs=costs, epochs=2, learning_rate=0.1) for each in (name, "pmf"))
    np.testing.assert_array_equal(model.item_factors, pmf.item_factors)
    np.testing.assert_array_equal(model.user_costs[0], costs[0])
    assert "is pmf" in caplog.text


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("loss", LOSSES)
def test_users_with_one_booking_or_none_get_finite_scores(name, loss):
    model = fit(name, loss=loss, rows=np.unique(USERS, return_index=True)[1][:300])
    assert np.isfinite(best(model, model.trained)[1]).all()
    np.testing.assert_array_equal(model.user_factors[-1], model.average_factors)


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("shape", [(1, 1500), (5000, 2)])
def test_default_rates_hold_where_one_row_fills_every_sub_batch(name, loss, shape):
    users, items = np.nonzero(np.random.default_rng(0).random(shape) < 0.5)
    ratings, costs = 1 + (users + items) % 5, np.resize(COSTS[::7], (shape[1], 2))
    model = FactorModel.fit(
        users, items, ratings, costs, *shape, TrainSettings(model=name, loss=loss)
    )
    assert np.isfinite(model.predict(users, items, costs)).all()


def test_learned_costs_are_in_real_units_and_the_unit_does_not_matter():
    model = fit()
    assert (np.median(model.user_costs[::2], axis=0) < [2000, 7]).all()
    assert (np.median(model.user_costs[1::2], axis=0) > [3000, 10]).all()
    cents = fit(costs=COSTS * [100, 1])
    np.testing.assert_allclose(cents.item_factors, model.item_factors, atol=1e-4)


def test_a_missing_price_is_a_middling_one_and_days_may_be_absent():
    costs = COSTS * [1, np.nan]
    costs[5, 0] = np.nan
    model = fit(costs=costs, epochs=2)
    assert model.scale.scaled(costs)[5].tolist() == pytest.approx([0.5, 0], abs=0.02)
    assert np.isnan(model.user_costs).all(axis=0).tolist() == [False, True]
    assert model.similarity.peak == pytest.approx((2 * np.pi * 0.09) ** -0.5)


def test_a_new_price_changes_the_score_without_training():
    model, dearer = fit(), COSTS.copy()
    liked = best(model, model.trained, 1)[0][0]
    dearer[liked, 0] = 5000
    assert model.predict([0], liked, dearer) < model.predict([0], liked, COSTS)


def test_equal_ratings_train_by_default_and_are_refused_by_squared_loss():
    assert fit(ratings=np.ones_like(RATINGS), epochs=1).loss == "logistic"
    with pytest.raises(SettingsError, match=r"Every rating is 1.*--loss logistic"):
        fit(ratings=np.ones_like(RATINGS), loss="squared")
    with pytest.raises(DataError, match="no bookings"):
        fit(rows=slice(0))


@pytest.mark.parametrize("loss", LOSSES)
def test_fold_in_is_the_same_alone_and_leaves_the_model_alone(loss):
    model = fit(loss=loss, epochs=5)
    before = best(model, model.trained)[1]
    together = model.fold_in(*history([3, 8, 21]), COSTS)
    offsets, items, ratings = history([8])
    alone = model.fold_in(offsets, items[::-1], ratings[::-1], COSTS)
    assert [part[0].tolist() for part in alone] == [part[1].tolist() for part in together]
    np.testing.assert_array_equal(model._padded_items[:, :10], model.item_factors)
    np.testing.assert_array_equal(best(model, model.trained)[1], before)


def test_no_history_is_the_average_traveller_and_a_new_item_tells_its_cost():
    model = fit(epochs=2)
    tastes = model.fold_in([0, 0, 1], [N_ITEMS], [1], np.vstack([COSTS, [5000, 2]]))
    np.testing.assert_array_equal(tastes.factors, [model.average_factors] * 2)
    np.testing.assert_array_equal(tastes.costs, [model.average_point, [1, 0]])
    assert model.fold_in([0], [], [], COSTS).factors.shape == (0, 10)


def test_each_epoch_reports_a_model_of_its_own():
    seen = {}
    model = fit(epochs=3, on_epoch=seen.__setitem__)
    assert list(seen) == [1, 2, 3]
    assert (seen[1].item_factors != model.item_factors).any()
    np.testing.assert_array_equal(seen[3].item_factors, model.item_factors)


@pytest.mark.parametrize("field", ["user_factors", "user_points", "item_factors"])
def test_arrays_of_the_wrong_shape_are_refused(field):
    fields = msgspec.structs.asdict(fit(epochs=1))
    with pytest.raises(ValueError, match="expected"):
        FactorModel(**fields | {field: fields[field][:, 1:]})
