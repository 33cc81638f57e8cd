from collections import Counter
from datetime import UTC, date, datetime, timedelta

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tripfit.data.messages import Item, Offer
from tripfit.errors import DataError
from tripfit.market.arms import assign
from tripfit.market.offers import OfferBook
from tripfit.market.policy import Policy

NOW = datetime(2026, 5, 1, tzinfo=UTC)
HOUR = timedelta(hours=1)
JUNE, JULY = date(2026, 6, 1), date(2026, 7, 1)
PLAIN = Policy()


def book_of(*offers):
    book = OfferBook()
    book.update([Offer(item_id="h", **terms) for terms in offers], NOW)
    return book


def quote(book, check_in=None, now=NOW, policy=PLAIN, **asked):
    items = book.resolve([Item(item_id="h", **asked)], check_in, now, policy)
    return items[0] if items else None


def test_an_empty_book_passes_a_clean_list_through():
    items = [Item(item_id="a", price=5), Item(item_id="b")]
    assert OfferBook().resolve(items, None, NOW, PLAIN) is items


def test_the_requests_price_wins_and_the_book_fills_in_the_rest():
    book = book_of({"price": 100, "margin": 10})
    assert quote(book).price == 100
    assert quote(book, price=0) == Item(item_id="h", price=0, margin=10)


def test_an_offer_changes_only_the_terms_that_it_states():
    book = book_of({"price": 100, "margin": 10}, {"price": 90})
    assert quote(book) == Item(item_id="h", price=90, margin=10)


def test_only_an_available_offer_undoes_a_sell_out():
    offers = [{"price": 100}, {"available": False}, {"price": 90}]
    assert quote(book_of(*offers), price=80, available=True) is None
    assert quote(book_of(*offers, {"available": True})).price == 90


def test_an_expired_offer_goes_until_there_is_a_fresh_price():
    offer, later = {"price": 100, "expires_at": NOW + HOUR}, NOW + HOUR
    assert quote(book_of(offer)).price == 100
    assert quote(book_of(offer), now=later) is None
    assert quote(book_of(offer, {"available": True}), now=later) is None
    assert quote(book_of(offer), now=later, price=120).price == 120
    assert quote(book_of(offer, {"price": 110}), now=later).price == 110


def test_an_expiry_without_a_zone_is_utc():
    book = book_of({"price": 1, "expires_at": (NOW + HOUR).replace(tzinfo=None)})
    assert quote(book, now=NOW + 0.9 * HOUR)
    assert not quote(book, now=NOW + 1.1 * HOUR)


def test_a_dated_offer_speaks_only_for_its_check_in():
    book = book_of(
        {"price": 100}, {"check_in": JUNE, "price": 150}, {"check_in": JULY, "available": False}
    )
    assert [quote(book, day).price for day in (None, JUNE, date(2026, 8, 1))] == [100, 150, 100]
    assert quote(book, JULY) is None


def test_an_offer_for_all_overrides_earlier_ones_and_yields_to_later_ones():
    offers = [{"supplier_id": "a", "check_in": JUNE, "price": 80}, {"available": False}]
    assert quote(book_of(*offers), JUNE) is None
    back = book_of(*offers, {"supplier_id": "b", "price": 95, "available": True})
    assert quote(back, JUNE) == Item(item_id="h", price=95, supplier_id="b")


RIVALS = [
    {"supplier_id": "cheap", "price": 100, "bid": 0.1},
    {"supplier_id": "near", "price": 104, "bid": 0.5},
    {"supplier_id": "far", "price": 130, "bid": 9.0},
    {"supplier_id": "unpriced", "bid": 99.0},
]


@pytest.mark.parametrize(("markup", "chosen"), [(0, "cheap"), (0.05, "near"), (0.25, "near")])
def test_the_chosen_offer_is_never_far_dearer_than_the_cheapest(markup, chosen):
    policy = Policy(max_offer_markup=markup)
    assert quote(book_of(*RIVALS), policy=policy).supplier_id == chosen
    rows = [Item(item_id="h", **terms) for terms in RIVALS]
    listed = OfferBook().resolve([*rows, Item(item_id="other")], None, NOW, policy)
    assert [(item.item_id, item.supplier_id) for item in listed] == [("h", chosen), ("other", None)]


def test_a_rival_takes_over_from_a_sold_out_supplier():
    book = book_of(*RIVALS[:2], {"margin": 5}, {"supplier_id": "cheap", "available": False})
    assert quote(book).supplier_id == "near"
    assert quote(book, supplier_id="cheap") is None
    assert quote(book, supplier_id="stranger", price=7).margin == 5
    book.update([Offer(item_id="h", supplier_id="near", available=False)], NOW)
    assert quote(book) is None
    assert book.best_offer("h", None, NOW, PLAIN).available is False


def test_changes_include_expiries_and_are_reported_once():
    book = book_of({"price": 1, "expires_at": NOW + HOUR})
    book.update([Offer(item_id="g", price=2)], NOW)
    changed, mark = book.changes(0, NOW)
    assert sorted(changed) == ["g", "h"]
    assert book.changes(mark, NOW) == ([], mark)
    assert book.changes(mark, NOW + HOUR)[0] == ["h"]


def test_a_full_book_refuses_new_keys_until_past_check_ins_are_forgotten():
    book = OfferBook(max_offers=2)
    held = [Offer(item_id="h", check_in=day, price=1) for day in (JUNE, JULY)]
    book.update(held, NOW)
    book.check_room(held)
    with pytest.raises(DataError, match="at most 2"):
        book.check_room([Offer(item_id="g")])
    book.forget_before(JULY)
    book.check_room([Offer(item_id="g")])
    assert len(book) == 1
    assert (set(book.dated(JUNE)), set(book.dated(JULY))) == (set(), {"h"})


def test_refreshing_one_offer_keeps_memory_bounded():
    book = OfferBook()
    for second in range(5000):
        book.update([Offer(item_id="h", price=1, expires_at=NOW + HOUR * (1 + second))], NOW)
    assert len(book._expiries) < 1100
    assert len(list(book.snapshot())) == 1


def maybe(*values):
    return st.sampled_from([None, *values])


offers = st.builds(
    Offer,
    item_id=st.just("h"),
    supplier_id=maybe("a", "b"),
    check_in=maybe(JUNE),
    price=maybe(10.0, 20.0, 30.0),
    margin=maybe(1.0, 2.0),
    available=maybe(True, False),
    expires_at=maybe(NOW - HOUR, NOW + 99 * HOUR),
)


def answers(book):
    return [quote(book, day, supplier_id=by) for day in (None, JUNE) for by in (None, "a", "b")]


@settings(max_examples=300)
@given(st.lists(offers, max_size=8), st.randoms())
def test_a_snapshot_or_a_shuffled_log_rebuilds_the_same_book(made, random):
    log = [(NOW + index * HOUR, offer) for index, offer in enumerate(made)]

    def replayed(entries):
        book = OfferBook()
        for received, offer in entries:
            book.update([offer], received)
            answers(book)
        return book

    book = replayed(log)
    assert answers(replayed(book.snapshot())) == answers(book)
    assert answers(replayed(random.sample(log * 2, 2 * len(log)))) == answers(book)


def test_arms_follow_their_weights_whatever_their_order():
    visitors = [f"v{number}" for number in range(20_000)]
    arms = [assign(visitor, {"a": 1, "b": 3, "off": 0}) for visitor in visitors]
    assert arms == [assign(visitor, {"off": 0, "b": 3, "a": 1}) for visitor in visitors]
    assert Counter(arms).keys() == {"a", "b"}
    assert arms.count("a") / len(arms) == pytest.approx(0.25, abs=0.01)
    redealt = [assign(visitor, {"a": 1, "b": 3}, "spring") for visitor in visitors]
    stayed = sum(old == new == "a" for old, new in zip(arms, redealt, strict=True))
    assert stayed / len(arms) == pytest.approx(0.25**2, abs=0.01)
