"""Today's offers, the policy and the arms, as lists show them and the log records them."""

from collections import Counter
from datetime import date

import polars as pl
import pytest
from msgspec.structs import replace

import tripfit
from tests.service.helpers import at, rank, recommend, scores
from tripfit.data.log_reader import read_service_log
from tripfit.data.messages import Item, Offer
from tripfit.errors import DataError
from tripfit.market.policy import Policy
from tripfit.service.settings import Arm

JUNE, JULY = date(2026, 6, 1), date(2026, 7, 1)


def both_paths(engine, items, **fields):
    """Item → its entry, as /v1/rank and as /v1/recommend give them."""
    bare = [Item(item_id=item.item_id) for item in items]
    answers = rank(engine, bare, **fields), recommend(engine, k=500, **fields)
    return [{item.item_id: item for item in answer.items} for answer in answers]


def test_a_new_price_is_in_the_very_next_answer(engine, items):
    item_id = items[0].item_id
    before = both_paths(engine, items)
    engine.offer([Offer(item_id=item_id, price=7777.0)])
    for old, new in zip(before, both_paths(engine, items), strict=True):
        assert new[item_id].price == 7777
        assert new[item_id].score != old[item_id].score


def test_a_price_in_the_request_wins(engine, items):
    engine.offer([Offer(item_id=items[0].item_id, price=7777.0)])
    assert rank(engine, items[:1]).items[0].price == items[0].price


def test_sold_out_and_expired_offers_are_never_returned(engine, items, clock):
    gone, lapsing = items[0].item_id, items[1].item_id
    engine.offer([Offer(item_id=gone, available=False)])
    engine.offer([Offer(item_id=lapsing, price=50.0, expires_at=at(60))])
    assert all(gone not in got and lapsing in got for got in both_paths(engine, items))
    assert gone not in scores(rank(engine, items, sort="price"))
    clock.advance(seconds=61)
    assert not any({gone, lapsing} & got.keys() for got in both_paths(engine, items))
    engine.offer([Offer(item_id=gone, available=True)])
    assert all(gone in got for got in both_paths(engine, items))


def test_offers_by_supplier_and_check_in(engine, items):
    item_id = items[0].item_id
    engine.offer(
        [
            Offer(item_id=item_id, supplier_id="dear", price=300.0),
            Offer(item_id=item_id, supplier_id="cheap", price=200.0),
            Offer(item_id=item_id, supplier_id="cheap", check_in=JUNE, available=False),
        ]
    )
    for check_in, chosen in ((JULY, ("cheap", 200)), (JUNE, ("dear", 300)), (None, ("cheap", 200))):
        for got in both_paths(engine, items, check_in=check_in):
            assert (got[item_id].supplier_id, got[item_id].price) == chosen


def test_a_new_item_can_be_recommended_at_once(engine):
    engine.offer([Offer(item_id="new", name="Ice Hotel", price=900.0, destination="Kiruna")])
    (only,) = recommend(engine, destination="Kiruna").items
    assert (only.item_id, only.name, only.price) == ("new", "Ice Hotel", 900)


def test_a_new_item_is_what_its_offers_last_said_whoever_sells_it(start):
    engine = start()
    engine.offer([Offer(item_id="new", supplier_id="a", price=900.0, days=3.0)])
    assert not recommend(engine, destination="Kiruna").items
    engine.offer([Offer(item_id="new", supplier_id="a", name="Ice beach", destination="Kiruna")])
    assert recommend(engine, destination="Kiruna", max_days=4).items[0].name == "Ice beach"
    engine.offer([Offer(item_id="new", supplier_id="b", price=800.0, days=9.0)])
    assert not recommend(engine, destination="Kiruna", max_days=4).items
    live, restarted = (recommend(it, destination="Kiruna").items for it in (engine, start()))
    assert [(item.name, item.supplier_id) for item in live] == [("Ice beach", "b")]
    # A new destination's usual price is that of the first offer met there.
    assert restarted == [replace(live[0], score=pytest.approx(live[0].score, abs=0.01))]


def test_a_new_item_stays_on_sale_once_a_model_has_learnt_of_its_bookings(engine, dataset):
    retired = dataset.bookings["item_id"][0]
    engine.offer([Offer(item_id=retired, name="Sent with every price", price=100.0)])
    engine.offer([Offer(item_id="new", name="Ice Hotel", price=900.0, destination="Kiruna")])
    bookings = dataset.bookings.select("user_id", "item_id", "price")
    booked = bookings.vstack(bookings.head(1).with_columns(item_id=pl.lit("new")))
    engine.use(tripfit.train(booked, dataset.catalog.filter(pl.col("item_id") != retired)))
    assert [item.name for item in recommend(engine, destination="Kiruna").items] == ["Ice Hotel"]
    assert retired not in scores(recommend(engine, k=500))


def test_old_offers_do_not_keep_an_item_on_sale_that_left_the_catalogue(start):
    catalog = pl.DataFrame({"item_id": ["inn", "booked", "unbooked"], "price": 100.0})
    bookings = pl.DataFrame({"user_id": "u", "item_id": ["inn", "booked"]})
    engine = start(tripfit.train(bookings, catalog, model="popular"))
    engine.offer(
        [Offer(item_id=it, price=90.0, available=True) for it in (*catalog["item_id"], "new")]
    )
    engine = start(tripfit.train(bookings, catalog.head(1), model="popular"))
    assert set(scores(recommend(engine))) == {"inn", "new"}
    engine.offer([Offer(item_id=it, name="Back again") for it in ("booked", "unbooked")])
    assert {item.price for item in recommend(engine).items} == {90}
    assert len(recommend(engine).items) == 4


def test_a_price_for_all_does_not_revive_the_catalogues_sold_out_supplier(engine, items):
    item = items[0]
    engine.offer([Offer(item_id=item.item_id, price=5.0)])
    engine.offer([Offer(item_id=item.item_id, supplier_id=item.supplier_id, available=False)])
    assert not any(item.item_id in got for got in both_paths(engine, items))


def test_offers_do_not_revive_an_old_season_or_another_departures_sold_out_supplier(start):
    catalog = pl.DataFrame(
        {
            "item_id": ["alps-27", "fjord", "fjord"],
            "product_id": ["alps", "fjord", "fjord"],
            "price": [900.0, 500.0, 600.0],
            "start_date": [JUNE, JUNE, JULY],
            "supplier_id": ["atlas", "atlas", "bob"],
        }
    )
    bookings = pl.DataFrame({"user_id": ["u"], "item_id": ["alps-26"], "product_id": ["alps"]})
    engine = start(tripfit.train(bookings, catalog, model="popular"))
    engine.offer([Offer(item_id="alps-26", name="Last year's", price=100.0)])
    engine.offer([Offer(item_id="fjord", supplier_id="bob", available=False)])
    engine.offer([Offer(item_id="fjord", price=50.0)])
    assert "alps-27" in scores(recommend(engine))
    assert not recommend(engine, check_in=JULY).items


def test_what_a_new_item_leaves_unsaid_does_not_depend_on_the_offers_beside_it(start):
    bookings = pl.DataFrame({"user_id": "u", "item_id": ["inn", "walk"], "destination": "Porto"})
    model = tripfit.train(bookings, bookings.head(1).drop("user_id"), model="popular")
    engine = start(model)
    for offer in (
        Offer(item_id="walk", supplier_id="a", name="Tile walk", price=300.0, days=3.0),
        Offer(item_id="walk", supplier_id="b", price=200.0),
        Offer(item_id="other", name="Ice Hotel", destination="Kiruna", days=9.0),
    ):
        engine.offer([offer])
        assert "walk" in scores(recommend(engine, destination="Porto", max_days=4))
    assert "walk" in scores(recommend(start(model), destination="Porto", max_days=4))


def test_a_list_with_nothing_bookable_is_empty_and_says_why(engine, items):
    answers = rank(engine, [replace(items[0], available=False)]), recommend(engine, max_price=0.01)
    assert all(answer.items == [] and answer.fallback for answer in answers)


def test_too_many_offers_are_refused_whole_and_not_logged(start):
    with pytest.raises(DataError, match="max_offers"):
        start(max_offers=2).offer([Offer(item_id=name, price=1.0) for name in "abc"])
    assert len(start().state.offers) == 0


def test_a_sorted_list_keeps_its_order_and_the_log_says_so(start, items, log):
    engine = start(policy=Policy(max_relevance_loss=0.5, exploration=1.0))
    assert list(scores(rank(engine, items, sort="price"))) == [item.item_id for item in items]
    assert read_service_log(log).searches.lists["sort"].to_list() == ["price"]


def test_the_log_has_both_positions_and_the_true_propensities(start, items, log):
    engine = start(policy=Policy(max_relevance_loss=0.2, exploration=0.6))
    answers = [rank(engine, items, str(number), timestamp=at(0)) for number in range(1500)]
    shown = read_service_log(log).searches.impressions
    first = shown.filter(list_id=answers[0].list_id)
    assert first.sort("input_position")["item_id"].to_list() == [item.item_id for item in items]
    assert first.sort("position")["item_id"].to_list() == list(scores(answers[0]))

    seen = shown.group_by("item_id", "position").agg(pl.mean("propensity"), share=pl.len() / 1500)
    assert seen["propensity"].min() < 0.5
    assert (seen["propensity"] - seen["share"]).abs().max() < 0.05


def test_the_policy_finds_margins_in_the_catalogue(start, items):
    engine = start(policy=Policy(max_relevance_loss=0.3))
    stated = scores(rank(engine, items, "a", timestamp=at(0)))
    bare = [replace(item, margin=None) for item in items]
    assert list(scores(rank(engine, bare, "b", timestamp=at(0)))) == list(stated)
    assert list(stated) != sorted(stated, key=stated.get, reverse=True)


def test_arms_get_their_share_and_their_policy_and_keep_their_visitors(start, items, log):
    arms = {"plain": Arm(weight=3), "revenue": Arm(policy=Policy(max_relevance_loss=0.3))}

    def deal(engine):
        return [rank(engine, items, str(number), timestamp=at(0)) for number in range(400)]

    answers = deal(start(arms=arms))
    assert Counter(answer.arm for answer in answers)["plain"] == pytest.approx(300, abs=35)
    assert len({(answer.arm, *scores(answer)) for answer in answers}) == 2
    assert len({tuple(scores(answer)) for answer in answers}) == 2
    logged = read_service_log(log)
    assert logged.searches.deals[-1].shares == {"plain": 0.75, "revenue": 0.25}
    assert dict(logged.searches.lists.select("list_id", "arm").rows()) == {
        answer.list_id: answer.arm for answer in answers
    }
    assert [answer.arm for answer in deal(start(arms=arms))] == [answer.arm for answer in answers]
    redealt = deal(start(arms=arms, experiment="second"))
    assert [answer.arm for answer in redealt] != [answer.arm for answer in answers]


def test_an_arm_may_name_another_model(start, model, items, dataset, tmp_path):
    path = tmp_path / "challenger.tripfit"
    tripfit.train(bookings=dataset.bookings, catalog=dataset.catalog).save(path)
    engine = start(arms={"old": Arm(), "new": Arm(model=str(path))})
    answers = [rank(engine, items, str(number)) for number in range(20)]
    assert {(answer.arm, bool(answer.fallback)) for answer in answers} == {
        ("old", False),
        ("new", True),
    }
