"""The cap per supplier yields only when no other supplier's items are left."""

from collections import Counter
from datetime import date
from functools import cache

import polars as pl
import pytest

import tripfit
from tripfit.data.messages import Offer, RecommendRequest
from tripfit.market.policy import Policy
from tripfit.model.live import Visit, recommend_lists
from tripfit.recommender.popular import Popular

ITEMS, TODAY = 600, date(2020, 1, 1)
CAPPED = Policy(max_per_supplier=4)


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wide")
    return tripfit.simulate(folder, travellers=400, items=ITEMS, sessions=10)


@pytest.fixture(scope="module")
def supplied(files):
    """A model whose suppliers go by an item's place, from 0, in a stranger's list."""
    trained = cache(lambda name: tripfit.train(files.bookings, files.catalog, model=name))

    def model_with(supplier_at, name="popular"):
        order = trained(name).recommend("stranger", ITEMS, today=TODAY)["item_id"]
        suppliers = {item: supplier_at(place) for place, item in enumerate(order)}
        supplier = pl.col("item_id").replace_strict(suppliers, default=None, return_dtype=pl.String)
        catalog = pl.read_parquet(files.catalog).filter(pl.col("item_id").is_in(list(suppliers)))
        catalog = catalog.with_columns(supplier_id=supplier)
        return trained(name).updated(catalog=catalog), suppliers

    return model_with


def one_giant(place):
    return "giant" if place < 400 else f"small {place % 10}"


def in_blocks(place):
    return f"block {place // 130}"


LAYOUTS = {
    "one giant": one_giant,
    "in blocks": in_blocks,
    "the rest unnamed": lambda place: "giant" if place < 400 else None,
    "too few others": lambda place: "rare" if place in (300, 450) else "giant",
    "alone": lambda place: "giant",
}


def lists_of(model, users, k, **options):
    frame = model.recommend(users, k, today=TODAY, **options)
    return dict(frame.group_by("user_id", maintain_order=True).agg("item_id").iter_rows())


def capped(order, suppliers, policy, k):
    page, taken = [], Counter()
    for item in order:
        taken[suppliers[item]] += suppliers[item] is not None
        if taken[suppliers[item]] <= policy.max_per_supplier and len(page) < policy.page_size:
            page.append(item)
    return (page + [item for item in order if item not in page])[:k]


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(("k", "cap", "page"), [(10, 4, 10), (3, 1, 10), (30, 2, 8), (40, 1, 100)])
def test_a_list_is_the_best_of_the_whole_catalogue_under_the_cap(supplied, layout, k, cap, page):
    model, suppliers = supplied(LAYOUTS[layout])
    policy = Policy(max_per_supplier=cap, page_size=page)
    users = pl.DataFrame({"user_id": ["stranger", *model.recommender.user_ids[:5]]})
    users = users.with_columns(max_price=pl.Series([None, None, None, 300, 1500, 3000]))
    whole = lists_of(model, users, ITEMS)
    expected = {user: capped(order, suppliers, policy, k) for user, order in whole.items()}
    assert lists_of(model, users, k, policy=policy) == expected


@pytest.mark.parametrize("name", ["auto", "gcpmf"])
@pytest.mark.parametrize("policy", [CAPPED, Policy(max_per_supplier=2, max_relevance_loss=0.2)])
def test_live_and_batch_lists_keep_the_cap_alike(supplied, name, policy):
    model, suppliers = supplied(one_giant, name)
    users = [*model.recommender.user_ids[:30], "stranger"]
    batch = model.recommend(users, today=TODAY, policy=policy)
    visits = [Visit(RecommendRequest(user_id=user, explain=True), []) for user in users]

    def live(some):
        curve = model.ranker.examination
        return list(recommend_lists(model.recommender, some, policy, curve, lambda: 0, TODAY))

    answers = live(visits)
    assert answers == [live([visit])[0] for visit in visits]
    listed = [(item.item_id, item.score, item.reason) for own in answers for item in own.items]
    assert listed == batch.select("item_id", "score", "reason").rows()
    for answer in answers:
        shares = Counter(suppliers[item.item_id] for item in answer.items)
        assert (shares.total(), max(shares.values()) <= policy.max_per_supplier) == (10, True)


def test_a_supplier_that_arrives_by_an_offer_gets_its_place(supplied):
    model, suppliers = supplied(LAYOUTS["alone"])
    visits, last = [Visit(RecommendRequest(), [])], list(suppliers)[-1]

    def page(view):
        (answer,) = recommend_lists(view, visits, CAPPED, model.ranker.examination, int, TODAY)
        return [item.item_id for item in answer.items]

    assert last not in page(model.recommender)
    assert page(model.recommender.with_offers([Offer(item_id=last, supplier_id="new")]))[4] == last


@pytest.mark.parametrize(
    ("supplier_at", "further"),
    [
        (lambda place: f"even {place % 7}", []),
        (LAYOUTS["alone"], []),
        (lambda place: f"half {place % 2}", []),
        (lambda place: "rare" if place == 95 else "giant", []),
        (LAYOUTS["too few others"], [100]),
        (in_blocks, [100, 100]),
    ],
)
def test_the_search_goes_on_only_where_it_can_help_and_never_widens(
    supplied, monkeypatch, supplier_at, further
):
    model, _ = supplied(supplier_at)
    retrieve, lengths = Popular.retrieve, []
    monkeypatch.setattr(Popular, "retrieve", lambda *a: lengths.append(a[-1]) or retrieve(*a))
    model.recommend(list("abcde"), today=TODAY, policy=CAPPED)
    assert lengths == [100, *further]
