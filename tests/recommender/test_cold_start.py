"""Items that nobody has booked, and new seasons of old tours."""

import numpy as np
import polars as pl
import pytest

from tripfit.data.messages import Offer
from tripfit.recommender.candidates import Filters

WORDS = {"ski": "alpine slopes and powder snow", "dive": "coral reef and warm lagoon"}


@pytest.fixture(scope="module")
def catalog():
    rows = [
        {
            "item_id": f"{kind}{n}",
            "tags": [kind],
            "description": f"Trip {n}: {words}",
            "price": 900.0,
        }
        for kind, words in WORDS.items()
        for n in range(10, 25)
    ]
    return pl.DataFrame(rows)


@pytest.fixture(scope="module")
def bookings():
    random = np.random.default_rng(0)
    rows = [
        {"user_id": f"{kind}r{user}", "item_id": f"{kind}{n}"}
        for kind in WORDS
        for user in range(60)
        for n in random.choice(np.arange(10, 25), 3, replace=False)
    ]
    return pl.DataFrame(rows)


@pytest.mark.parametrize("field", ["tags", "description"])
def test_a_new_item_is_placed_by_its_words(fit, bookings, catalog, field):
    told = {kind: {"tags": [kind], "description": words}[field] for kind, words in WORDS.items()}
    offers = [Offer(item_id=f"new {kind}", price=900.0, **{field: told[kind]}) for kind in WORDS]
    model = fit(bookings, catalog).with_offers(offers)
    only_new = Filters(only=["new ski", "new dive"])
    for kind in WORDS:
        assert model.shortlist(f"{kind}r1", filters=only_new).item_ids[0] == f"new {kind}"
        assert model.similar(f"new {kind}", 5)["item_id"].str.starts_with(kind).all()


def test_a_new_item_is_placed_by_price_days_and_destination(auto, dataset):
    user, price, days = (
        auto.budgets().sort("n_bookings", "user_id").select("user_id", "price", "days").row(-1)
    )
    went = dataset.bookings.filter(user_id=user).join(dataset.catalog, on="item_id")["destination"]
    terms = {"price": price, "days": days, "destination": went.mode().sort()[0]}
    changes = {
        "right": {},
        "dear": {"price": 10 * price},
        "long": {"days": 8 * days},
        "far": {"destination": "Mars"},
    }
    view = auto.with_offers(
        [Offer(item_id=id_, **terms | change) for id_, change in changes.items()]
    )
    found = view.shortlist(user, filters=Filters(only=list(changes)))
    assert found.item_ids[0] == "right"
    assert found.is_new.all()


def test_a_new_season_inherits_its_tour(fit, bookings, catalog):
    tours = catalog.with_columns(product_id="item_id")
    model = fit(bookings, tours)
    next_year = model.with_catalog(tours.with_columns(pl.col("item_id") + "-2031"))
    assert next_year.shortlist("skir1").item_ids == [
        f"{item}-2031" for item in model.shortlist("skir1").item_ids
    ]


def test_retired_items_teach_but_are_not_listed(fit, bookings, catalog):
    retired = bookings.filter(user_id="skir1")["item_id"].to_list()
    model = fit(bookings, catalog.filter(~pl.col("item_id").is_in(retired)))
    found = model.shortlist("skir1", k=100, filters=Filters(include_booked=True)).item_ids
    assert len(found) == catalog.height - 3
    assert all(item.startswith("ski") for item in found[:10])


def test_ties_go_to_the_id_that_sorts_first(fit):
    model = fit({"user_id": ["u"], "item_id": ["z"]}, {"item_id": ["c", "a", "z", "b"]})
    assert model.shortlist("u").item_ids == ["a", "b", "c"]
