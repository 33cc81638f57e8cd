"""The market as a closed loop sees it."""

import numpy as np
import pytest

from tripfit.errors import SettingsError
from tripfit.simulation import Market


def offered(visit):
    return [item.item_id for item in visit.request.items]


def test_equal_markets_meet_the_same_visitors_with_the_same_luck():
    first, second = Market(200, 60), Market(200, 60)
    for one, other in zip(first.visits(50), second.visits(50), strict=True):
        assert one.request == other.request
        assert one.respond(offered(one), "a") == other.respond(offered(other), "a")


def test_visits_come_in_time_and_move_the_clock():
    market = Market(200, 60)
    start = market.now
    today = [visit.request for visit in market.visits(100)]
    times = [request.timestamp for request in today]
    assert times == sorted(times)
    assert start < times[0] < times[-1] < market.now
    tomorrow = {visit.request.session_id for visit in market.visits(100)}
    assert tomorrow.isdisjoint(request.session_id for request in today)


def test_worth_is_the_mean_of_what_visitors_do():
    expected, found = np.zeros(4), np.zeros(4)
    for visit in Market().visits(6_000):
        shown = [offered(visit)[column] for column in np.argsort(-visit.relevance)[:10]]
        items = {item.item_id: item for item in visit.request.items}
        expected += visit.worth(shown)
        for event in visit.respond(shown, "list"):
            assert event.item_id in shown
            if event.action == "click":
                found += 1, 0, 0, items[event.item_id].bid
            elif event.action == "book":
                assert event.user_id == visit.traveller_id
                found += 0, 1, items[event.item_id].margin, 0
    assert found[[0, 3]] == pytest.approx(expected[[0, 3]], rel=0.03)
    assert found[[1, 2]] == pytest.approx(expected[[1, 2]], rel=0.1)


def test_the_order_matters_and_an_empty_list_earns_nothing():
    visit = next(Market().visits(1))
    best = [offered(visit)[column] for column in np.argsort(-visit.relevance)]
    assert visit.worth(best).clicks > visit.worth(best[::-1]).clicks
    assert visit.worth([]) == (0, 0, 0, 0)
    assert visit.respond([]) == []


def test_launches_price_moves_and_sell_outs_reach_lists_and_offers():
    market = Market(200, 60)
    before = {offer.item_id: offer for offer in market.offers()}
    dear, gone = [id_ for id_, offer in before.items() if offer.available and offer.price < 2000][
        :2
    ]
    new = market.add_items(5)
    market.move_prices([dear], 2.0)
    market.sell_out([gone])

    after = {offer.item_id: offer for offer in market.offers()}
    assert after[dear].price == pytest.approx(2 * before[dear].price, abs=2)
    assert not after[gone].available
    assert after.keys() - before.keys() == set(new)
    listed = {item_id for visit in market.visits(200) for item_id in offered(visit)}
    assert gone not in listed
    assert listed & set(new)


def test_a_week_changes_prices_and_stock():
    market = Market()
    before = market.catalog()
    market.advance(7)
    after = market.catalog()
    assert (before["price"] != after["price"]).mean() > 0.8
    assert (before["available"] != after["available"]).any()


def test_an_unknown_item_is_named():
    with pytest.raises(SettingsError, match="no item 'atlantis'"):
        Market(10, 10).sell_out(["sim-i00001", "atlantis"])
