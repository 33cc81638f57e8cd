from collections import Counter
from itertools import permutations

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import asdict, replace

from tripfit.errors import SettingsError
from tripfit.kernels.threads import limit_threads
from tripfit.market.arrange import Candidates, arrange
from tripfit.market.policy import Policy
from tripfit.market.table import ScoredLists, arrange_table, notice_idle_settings

CURVE = np.arange(1, 6001) ** -0.7
VALUE = Policy(max_relevance_loss=0.02)
EVERYTHING = Policy(
    max_relevance_loss=0.05,
    max_per_supplier=3,
    diversity=0.2,
    min_exposure={"s1": 0.2},
    min_new_exposure=0.05,
    even_exposure=0.5,
    exploration=0.4,
)


def candidates(n, seed=0, suppliers=5):
    rng = np.random.default_rng(seed)
    relevance, price = rng.beta(1.5, 10, n), np.exp(rng.normal(6, 0.6, n))
    return Candidates(
        score=np.log(relevance),
        relevance=relevance,
        booking_probability=relevance * rng.uniform(0.05, 0.2, n),
        uncertainty=rng.random(n),
        is_new=rng.random(n) < 0.15,
        price=price,
        margin=price * rng.uniform(-0.02, 0.2, n),
        supplier_id=[f"s{number}" for number in rng.integers(suppliers, size=n)],
        destination=[f"d{number}" for number in rng.integers(3, size=n)],
    )


def table(lists, n=12):
    frames = [
        pl.DataFrame({k: v for k, v in asdict(candidates(n, seed)).items() if v is not None})
        .with_row_index("row")
        .with_columns(list_id=pl.lit(f"list-{seed}"))
        for seed in range(lists)
    ]
    return pl.concat(frames)


def expected(amounts, order):
    return CURVE[: len(order)] @ np.asarray(amounts)[list(order)]


def revenue(items, order):
    return expected(items.booking_probability * items.margin, order)


def share(members, order):
    return expected(members, order) / CURVE[: len(order)].sum()


def open_places(items, policy, k):
    allowed = sum(min(n, policy.max_per_supplier) for n in Counter(items.supplier_id).values())
    return min(policy.page_size, k, allowed)


def keeps_cap(items, policy, order):
    if policy.max_per_supplier is None:
        return True
    page = order[: open_places(items, policy, len(order))]
    counts = Counter(items.supplier_id[row] for row in page)
    return max(counts.values(), default=0) <= policy.max_per_supplier


def best_allowed(items, policy, k):
    page, rest = [], []
    for row in np.argsort(-items.relevance):
        same = sum(items.supplier_id[row] == items.supplier_id[other] for other in page)
        fits = len(page) < min(policy.page_size, k) and same < (policy.max_per_supplier or k)
        (page if fits else rest).append(row)
    return (page + rest)[:k]


def sometimes(strategy):
    return st.one_of(st.just(0.0), strategy)


policies = st.builds(
    Policy,
    max_relevance_loss=st.sampled_from([0.001, 0.02, 0.1, 0.5, 1.0]),
    seek_revenue=st.booleans(),
    click_worth=sometimes(st.floats(0, 50)),
    page_size=st.integers(1, 12),
    max_per_supplier=st.none() | st.integers(1, 4),
    diversity=sometimes(st.floats(0, 1)),
    min_exposure=st.dictionaries(st.sampled_from(["s0", "s1", "absent"]), st.floats(0, 0.33)),
    min_new_exposure=sometimes(st.floats(0, 1)),
    even_exposure=sometimes(st.floats(0, 1)),
    exploration=sometimes(st.floats(0, 1)),
)


@settings(max_examples=500)
@given(policies, st.integers(0, 70), st.integers(1, 80), st.integers(1, 12), st.integers(0, 9999))
def test_every_list_keeps_the_guardrail_and_the_cap(policy, n, k, suppliers, seed):
    items = candidates(n, seed, suppliers)
    order, propensity = arrange(policy, items, CURVE, seed, k)
    assert len(set(order)) == len(order) == min(n, k)
    assert set(order) <= set(range(n))
    assert keeps_cap(items, policy, order)
    best = expected(items.relevance, best_allowed(items, policy, k))
    assert expected(items.relevance, order) >= (1 - policy.max_relevance_loss) * best - 1e-12
    assert ((propensity > 0) & (propensity <= 1)).all()


@pytest.mark.parametrize("seed", range(10))
def test_a_cap_alone_gives_the_best_list_that_it_allows(seed):
    items, policy = candidates(6, seed, suppliers=3), Policy(max_per_supplier=1, page_size=3)
    allowed = [order for order in permutations(range(6)) if keeps_cap(items, policy, order)]
    best = max(allowed, key=lambda order: expected(items.relevance, order))
    assert tuple(arrange(policy, items, CURVE).order) == best


def test_revenue_is_near_the_most_that_any_order_within_the_guardrail_earns():
    orders = np.array(list(permutations(range(7))))
    gained = possible = 0
    for seed in range(60):
        items = candidates(7, seed)
        relevance = items.relevance[orders] @ CURVE[:7]
        earned = (items.booking_probability * items.margin)[orders] @ CURVE[:7]
        plain = earned[relevance.argmax()]
        gain = revenue(items, arrange(VALUE, items, CURVE).order) - plain
        assert gain >= -1e-12
        gained += gain
        possible += earned[relevance >= 0.98 * relevance.max()].max() - plain
    assert gained > 0.9 * possible


def test_the_default_policy_orders_by_score_and_keeps_ties_as_they_came():
    items = Candidates(score=np.array([1.0, 3.0, 1.0, 3.0]), relevance=[0.1, 0.3, 0.1, 0.3])
    for policy in (Policy(), VALUE):
        order, propensity = arrange(policy, items, CURVE)
        assert order.tolist() == [1, 3, 0, 2]
        assert propensity.tolist() == [1, 1, 1, 1]


@pytest.mark.parametrize(
    ("terms", "commission"),
    [({"margin": [None, 9]}, 0), ({"bid": [0.1, 0.5]}, 0), ({"price": [100, 300]}, 0.1)],
)
def test_margin_bid_and_commission_each_win_a_near_tie(terms, commission):
    items = Candidates(score=np.array([1.0, 0.9]), relevance=[0.3, 0.29], **terms)
    policy = replace(VALUE, commission=commission)
    assert arrange(policy, items, CURVE).order.tolist() == [1, 0]
    assert arrange(replace(policy, seek_revenue=False), items, CURVE).order.tolist() == [0, 1]


@pytest.mark.parametrize(("click_worth", "order"), [(27, [1, 0]), (29, [0, 1])])
def test_relevance_is_not_sold_for_less_than_a_click_is_worth(click_worth, order):
    # Swapping gains 0.28 in money for each 0.01 of relevance.
    items = Candidates(score=np.array([1.0, 0.9]), relevance=[0.29, 0.28], bid=[0, 1])
    assert arrange(replace(VALUE, click_worth=click_worth), items, CURVE).order.tolist() == order


def test_the_unit_of_money_does_not_matter():
    items = candidates(25)
    in_cents = replace(items, price=items.price * 100, margin=items.margin * 100)
    orders = [arrange(EVERYTHING, each, CURVE).order.tolist() for each in (items, in_cents)]
    assert orders[0] == orders[1]


@pytest.mark.parametrize("seek_revenue", [False, True])
def test_minimum_exposure_is_met_where_the_guardrail_has_room(seek_revenue):
    policy = Policy(
        max_relevance_loss=0.5,
        seek_revenue=seek_revenue,
        min_exposure={"s1": 0.3},
        min_new_exposure=0.2,
    )
    lifted = 0
    for seed in range(100):
        items = candidates(25, seed)
        named = np.array(items.supplier_id) == "s1"
        if named.sum() >= 4 and items.is_new.sum() >= 3:
            order = arrange(policy, items, CURVE).order
            assert share(named, order) >= 0.3 - 1e-9
            assert share(items.is_new, order) >= 0.2 - 1e-9
            lifted += share(named, np.argsort(-items.score)) < 0.3
    assert lifted > 20


def test_even_exposure_reaches_every_supplier():
    policy = Policy(max_relevance_loss=0.5, even_exposure=0.7)
    for seed in range(50):
        items = candidates(25, seed)
        order = arrange(policy, items, CURVE).order
        for supplier in set(items.supplier_id):
            members = np.array(items.supplier_id) == supplier
            assert share(members, order) >= 0.7 * members.mean() - 1e-9


def test_exposure_that_is_already_met_costs_nothing():
    items = candidates(25)
    top = items.supplier_id[items.score.argmax()]
    policy = Policy(max_relevance_loss=0.5, seek_revenue=False, min_exposure={top: 0.1})
    assert (arrange(policy, items, CURVE).order == np.argsort(-items.score)).all()


def test_diversity_mixes_the_page_and_yields_to_the_guardrail():
    relevance = np.linspace(0.3, 0.2, 8)
    items = Candidates(score=relevance, relevance=relevance, destination=[*"aaaabbcc"])

    def destinations(loss):
        policy = Policy(max_relevance_loss=loss, diversity=0.9, page_size=3)
        return {items.destination[row] for row in arrange(policy, items, CURVE).order[:3]}

    assert destinations(0.1) == {"a", "b", "c"}
    assert destinations(0.0001) == {"a"}


@settings(max_examples=8)
@given(policies, st.integers(2, 14), st.integers(0, 9999))
def test_propensities_equal_observed_frequencies(policy, k, seed):
    policy, items, draws = replace(policy, exploration=0.5), candidates(12, seed), 3000
    seen, stated = Counter(), {}
    for draw in range(draws):
        order, propensity = arrange(policy, items, CURVE, draw, k)
        for placed, chance in zip(enumerate(order), propensity, strict=True):
            seen[placed] += 1
            assert stated.setdefault(placed, chance) == chance
    for placed, chance in stated.items():
        error = np.sqrt(chance * (1 - chance) / draws)
        assert seen[placed] / draws == pytest.approx(chance, abs=4.5 * error + 1 / draws)


def test_exploration_lifts_uncertain_items_in_its_share_of_lists():
    items = replace(candidates(20), uncertainty=np.zeros(20))
    worst = items.score.argmin()
    items.uncertainty[worst] = 1
    policy = Policy(max_relevance_loss=0.02, seek_revenue=False, exploration=0.25)
    places = Counter(
        arrange(policy, items, CURVE, s).order.tolist().index(worst) for s in range(2000)
    )
    assert len(places) == 2
    assert places[min(places)] / 2000 == pytest.approx(0.25, abs=0.04)


def test_one_exploring_list_lifts_several_uncertain_items():
    items = replace(candidates(20), uncertainty=np.zeros(20))
    plain = np.argsort(-items.score)
    items.uncertainty[plain[[8, 12, 16]]] = 1
    policy = Policy(max_relevance_loss=0.05, seek_revenue=False, exploration=1)
    order, propensity = arrange(policy, items, CURVE)
    assert all(order.tolist().index(plain[place]) < place for place in (8, 12, 16))
    assert (propensity == 1).all()


def test_a_list_of_five_thousand_keeps_the_guardrail_and_the_cap():
    items = candidates(5000, suppliers=40)
    order = arrange(EVERYTHING, items, CURVE).order
    assert sorted(order) == list(range(5000))
    assert keeps_cap(items, EVERYTHING, order)
    best = expected(items.relevance, best_allowed(items, EVERYTHING, 5000))
    assert expected(items.relevance, order) >= 0.95 * best - 1e-9


@given(policies, st.lists(st.tuples(st.floats(), st.floats(), st.floats()), max_size=40))
def test_absurd_numbers_never_lose_or_repeat_an_item(policy, rows):
    relevance, margin, price = np.array(rows).reshape(-1, 3).T
    items = replace(candidates(len(rows)), relevance=relevance, margin=margin, price=price)
    order, propensity = arrange(policy, replace(items, uncertainty=price), CURVE[:5])
    assert sorted(order) == list(range(len(rows)))
    assert np.isfinite(propensity).all()


@pytest.mark.parametrize("policy", [Policy(), VALUE, replace(EVERYTHING, exploration=0)])
@pytest.mark.parametrize("k", [None, 5])
def test_a_table_is_arranged_as_its_lists_are_one_by_one(policy, k):
    arranged = arrange_table(policy, table(20), "list_id", CURVE, k=k)
    for seed in range(20):
        rows = arranged.filter(list_id=f"list-{seed}")
        order = arrange(policy, candidates(12, seed), CURVE, k=k).order
        assert rows["row"].to_list() == order.tolist()
        assert rows["rank"].to_list() == list(range(1, len(order) + 1))


def test_a_lists_draw_depends_on_neither_its_neighbours_nor_the_threads(monkeypatch):
    monkeypatch.setattr("tripfit.market.table._LISTS_PER_PIECE", 7)
    scored = table(40)
    with limit_threads(4):
        whole = arrange_table(EVERYTHING, scored, "list_id", CURVE, seed=3)
    with limit_threads(1):
        tail = arrange_table(EVERYTHING, scored.tail(120), "list_id", CURVE, seed=3)
    assert whole.tail(120).equals(tail)
    assert not whole.equals(arrange_table(EVERYTHING, scored, "list_id", CURVE, seed=4))


def test_expected_attention_is_the_mean_over_draws():
    lists = ScoredLists(table(1), "list_id", CURVE)
    seen = np.mean([CURVE[np.argsort(lists.plan(EVERYTHING, s).order)] for s in range(400)], axis=0)
    assert lists.plan(EVERYTHING).attention == pytest.approx(seen, rel=0.1)


@pytest.mark.parametrize("policy", [Policy(), EVERYTHING])
def test_sorted_lists_keep_their_order_and_sold_out_rows_go(policy):
    scored = table(2).with_columns(
        keep_order=pl.col("list_id") == "list-1", available=pl.when(pl.col("row") == 3).then(False)
    )
    arranged = arrange_table(policy, scored, "list_id", CURVE)
    assert 3 not in arranged["row"]
    assert arranged.filter("keep_order")["row"].to_list() == [0, 1, 2, *range(4, 12)]
    assert arrange_table(policy, scored.clear(), "list_id", CURVE).is_empty()


def test_settings_that_could_do_nothing_are_refused_or_named(caplog):
    with pytest.raises(SettingsError, match="max_relevance_loss"):
        Policy(exploration=0.1)
    notice_idle_settings(EVERYTHING, table(3))
    assert not caplog.text
    notice_idle_settings(replace(VALUE, min_exposure={"acme": 0.1}), table(3).drop("margin"))
    assert "no revenue to seek" in caplog.text
    assert "acme" in caplog.text
