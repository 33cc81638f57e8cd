"""Events change the next answer, once each and whatever their order."""

import random

import pytest

from tests.service.helpers import at, event, rank, recommend, scores
from tripfit.data.messages import Item
from tripfit.service.state import CAPS
from tripfit.service.store import EVENTS, LISTS


def test_an_event_changes_its_own_sessions_next_list_only(engine, items):
    untouched = scores(rank(engine, items, "a", timestamp=at(60)))
    engine.record([event("click", items[-1], session_id="b")])
    assert scores(rank(engine, items, "b", timestamp=at(60))) != untouched
    assert scores(rank(engine, items, "c", timestamp=at(60))) == untouched


def test_clicks_alone_personalise_recommendations(engine, items):
    engine.record([event("click", item, session_id="frugal") for item in items[:3]])
    engine.record([event("click", item, session_id="lavish") for item in items[-3:]])
    frugal, lavish = (recommend(engine, session_id=name).items for name in ("frugal", "lavish"))
    assert sum(item.price for item in frugal) < sum(item.price for item in lavish)


def test_a_booking_that_overtook_its_sign_in_outlives_the_session(start, items, clock):
    engine = start(session_ttl=60)
    engine.record([event("book", items[0], session_id="s", timestamp=at(5))])
    engine.record([event("search", session_id="s", user_id="u", timestamp=at(0))])
    clock.advance(days=1)
    assert engine.budget("u").n_bookings == 1


def test_a_retried_event_counts_once(engine, items, clock):
    engine.record([event("click", items[3], session_id=name, event_id="1") for name in "ab"])
    clock.advance(seconds=5)
    receipt = engine.record([event("click", items[3], session_id="b", event_id="1")])
    assert (receipt.accepted, receipt.duplicates) == (0, 1)
    once, twice = (scores(rank(engine, items, name, timestamp=at(60))) for name in "ab")
    assert twice == pytest.approx(once)


def test_events_that_only_look_alike_both_count(engine, items):
    click = event("click", items[3], session_id="s", timestamp=at(0))
    assert engine.record([click, click]).accepted == 2
    assert len(engine.state.sessions.folders["ss"].drawers[EVENTS]) == 2


@pytest.mark.parametrize("seed", range(4))
def test_any_order_of_delivery_ends_in_the_same_state(start, tmp_path, items, seed):
    who = {"session_id": "s", "user_id": "u"}
    events = [
        event("view", items[0], session_id="s", timestamp=at(1), detail="image"),
        event("click", items[1], session_id="s", timestamp=at(3), step=1),
        event("click", items[2], **who, timestamp=at(3), step=2, event_id="e"),
        event("click", items[2], **who, timestamp=at(4), step=2, event_id="e"),
        event("book", items[9], **who, timestamp=at(5), booking_id="kept"),
        event("book", items[4], **who, timestamp=at(6), booking_id="undone"),
        event("cancel", timestamp=at(7), booking_id="undone"),
    ]

    def outcome(name, deliveries):
        engine = start(log=tmp_path / name)
        for delivery in deliveries:
            engine.record([delivery]) if delivery else rank(
                engine, items, timestamp=at(2), sort="x"
            )
        last = rank(engine, items, timestamp=at(9))
        return scores(last), engine.budget("u"), scores(recommend(engine, **who))

    deliveries = [events[0], None, *events[1:]]  # None is the list that the clicks were made on
    shuffled = random.Random(seed).sample(deliveries, len(deliveries))
    assert outcome("shuffled", shuffled) == outcome("ordered", deliveries)


def test_an_event_from_a_clock_that_runs_ahead_still_counts(engine, items):
    engine.record([event("click", items[-1], session_id="ahead", timestamp=at(2))])
    assert scores(rank(engine, items, "ahead")) != pytest.approx(
        scores(rank(engine, items, "idle"))
    )


def test_a_session_that_signs_in_joins_that_users_history(engine, items):
    engine.record([event("click", items[-1], session_id="phone", timestamp=at(1))])
    engine.record([event("search", session_id="phone", user_id="u", timestamp=at(50))])
    stranger = scores(rank(engine, items, "other", timestamp=at(10)))
    assert scores(rank(engine, items, "early", user_id="u", timestamp=at(10))) == stranger
    assert scores(rank(engine, items, "laptop", user_id="u", timestamp=at(60))) != stranger


def test_a_booking_moves_budget_and_recommendations_until_it_is_cancelled(engine, items):
    before = engine.budget("new"), scores(recommend(engine, user_id="new"))
    engine.record([event("book", items[-1], user_id="new", booking_id="b", price=9000.0)])
    assert engine.budget("new").n_bookings == 1
    assert engine.budget("new").price > before[0].price
    assert scores(recommend(engine, user_id="new")) != before[1]
    engine.record([event("cancel", booking_id="b")])
    assert (engine.budget("new"), scores(recommend(engine, user_id="new"))) == before


def test_two_stays_at_one_hotel_both_count(engine, items):
    stays = [event("book", items[0], user_id="new", booking_id=name) for name in "aab"]
    assert engine.record(stays).duplicates == 1
    assert engine.budget("new").n_bookings == 2


def test_a_trained_booking_can_be_cancelled_by_its_id_alone(engine, dataset):
    booking = dataset.bookings.drop_nulls("booking_id").row(0, named=True)
    before = engine.budget(booking["user_id"]).n_bookings
    engine.record([event("cancel", booking_id=booking["booking_id"])])
    assert engine.budget(booking["user_id"]).n_bookings == before - 1


def test_a_booking_reported_weeks_later_finds_its_traveller_and_price(start, items, clock):
    list_id = rank(start(), items, user_id="new").list_id
    clock.advance(days=30)
    engine = start()
    engine.record([event("book", item_id=items[-1].item_id, list_id=list_id)])
    engine.record([event("book", items[-1], user_id="twin")])
    assert engine.budget("new").n_bookings == 1
    assert engine.budget("new").price == pytest.approx(engine.budget("twin").price)


def test_orphans_are_counted_and_harmless(engine, items):
    served = rank(engine, items).list_id
    lost = ["nonsense", "../../list", served + "1", served[:-1]]
    receipt = engine.record(
        [event("cancel", booking_id="never made"), event("view")]
        + [event("book", items[0], list_id=list_id) for list_id in lost]
    )
    assert (receipt.accepted, receipt.orphans) == (6, 6)


def test_strangers_get_full_lists(engine, items):
    answer = recommend(engine, user_id="never seen", k=7)
    assert len(answer.items) == 7
    assert answer.fallback
    unseen = Item(item_id="never listed", price=120.0, attributes={"kind": "igloo"})
    assert "never listed" in scores(rank(engine, [*items, unseen]))


def test_sessions_stay_under_their_caps_and_expire(start, items, clock):
    engine = start(max_sessions=20, session_ttl=600)
    sessions = engine.state.sessions
    for number in range(200):
        engine.record([event("view", items[0], session_id=str(number))])
    assert (len(sessions.folders), sessions.evictions["full"]) == (20, 180)

    engine.record([event("view", items[0], session_id="bot")] * 10 * CAPS[EVENTS])
    for _ in range(3 * CAPS[LISTS]):
        rank(engine, items, "bot")
    assert tuple(map(len, sessions.folders["sbot"].drawers[:2])) == CAPS[:2]

    clock.advance(seconds=601)
    assert scores(rank(engine, items, "bot")) == scores(rank(engine, items, "fresh"))
    sessions.expire(clock().timestamp(), 1000)
    assert set(sessions.folders) == {"sbot", "sfresh"}
    assert sessions.evictions["expired"] == 20
    assert sessions.size == sum(folder.size for folder in sessions.folders.values())


def test_sessions_stay_within_their_memory(start, items):
    engine = start(max_session_megabytes=0.02)
    for number in range(100):
        rank(engine, items, str(number))
    assert 0 < engine.state.sessions.size <= 0.02 * 2**20
    assert "s99" in engine.state.sessions.folders
