"""Search sessions: the lists that a site would show, and what visitors do with any order."""

from dataclasses import dataclass

import numpy as np

from tripfit.simulation import rules
from tripfit.simulation.chance import SECONDS_A_DAY, count_within
from tripfit.simulation.demand import Trips, World

DEVICES = ("mobile", "desktop", "tablet")
VIEW_DETAILS = ("image", "info", "rating", "deals")

# Seconds after a list is drawn. A visitor reads down it, books last, and only then searches again.
SECONDS_A_POSITION, SECONDS_TO_CLICK, SECONDS_TO_BOOK = 8, 5, 230
_LEAST_GAP, _MOST_GAP = 240, 480
LONGEST_SESSION_DAYS = rules.MOST_LISTS * _MOST_GAP / SECONDS_A_DAY


@dataclass(frozen=True)
class Lists:
    """Candidate lists, by session and time. Matrices are lists × items in the caller's order."""

    #: The session's trip; ``day`` is when the list was drawn.
    trips: Trips
    session: np.ndarray
    #: The list's number in its session, from 0.
    turn: np.ndarray
    signed_in: np.ndarray
    device: np.ndarray
    place: np.ndarray
    #: Whether the visitor filtered by the trip's theme just before.
    filtered: np.ndarray
    length: np.ndarray
    item: np.ndarray
    price: np.ndarray
    #: The chance of a click if looked at; 0 past the list's end.
    relevance: np.ndarray
    #: The chance that a click convinces; 0 before the session's last list.
    conversion: np.ndarray
    #: Lists × items × (look, click, convince, detail). Drawn ahead, so that two orders of one list
    #: meet the same luck and differ by less noise.
    luck: np.ndarray

    @property
    def filled(self) -> np.ndarray:
        """Which cells of the matrices hold an item."""
        return np.asarray(np.arange(self.item.shape[1]) < self.length[:, None])


@dataclass(frozen=True)
class Response:
    """What was done with each item."""

    viewed: np.ndarray
    clicked: np.ndarray
    booked: np.ndarray


def draw_lists(world: World, rng: np.random.Generator, trips: Trips, first_session: int) -> Lists:
    """A session of one or more lists for each trip."""
    sessions = len(trips.day)
    sizes = rng.geometric(1 - rules.ANOTHER_LIST_SHARE, sessions).clip(max=rules.MOST_LISTS)
    session, turn = np.repeat(np.arange(sessions), sizes), count_within(sizes)
    count = len(session)
    elsewhere = rng.random(count) < rules.OTHER_PLACE_SHARE
    place = world.destinations(rng, trips, 2)[session, (elsewhere & (turn > 0)).astype(np.int64)]

    elapsed = np.cumsum(rng.integers(_LEAST_GAP, _MOST_GAP, count))
    trips = trips.take(session)
    trips.day[:] += (elapsed - elapsed[np.arange(count) - turn]) / SECONDS_A_DAY
    item, length = _candidates(world, rng, place, trips.day)
    price = world.inventory.price(item, trips.day[:, None])
    appeal = world.appeal(trips, item, price)
    filled = np.arange(item.shape[1]) < length[:, None]
    ready = turn == sizes[session] - 1
    return Lists(
        trips=trips,
        session=first_session + session,
        turn=turn,
        signed_in=(rng.random(sessions) < rules.SIGNED_IN_SHARE)[session],
        device=rng.choice(len(DEVICES), sessions, p=[0.55, 0.38, 0.07])[session],
        place=place,
        filtered=rng.random(count) < rules.FILTER_SHARE,
        length=length,
        item=item,
        price=price.astype(np.float64),
        relevance=rules.relevance(appeal) * filled,
        conversion=rules.conversion(appeal) * ready[:, None],
        luck=rng.random((*item.shape, 4), np.float32),
    )


def _candidates(
    world: World, rng: np.random.Generator, place: np.ndarray, day: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The site's own lists. It knows fame, reviews and commission, and nothing of the visitor."""
    stock = world.inventory
    drawn = np.sort(stock.notice(rng, place, rules.CANDIDATE_DRAWS), axis=1)
    usable = (np.diff(drawn, axis=1, prepend=-1) != 0) & stock.available(drawn, day[:, None])
    merit = 0.6 * np.log(stock.prominence) + 0.5 * stock.review_score + 2 * stock.commission
    noise = rules.CALLER_NOISE * rng.standard_normal(drawn.shape, np.float32)
    cost = np.where(usable, noise - merit.astype(np.float32)[drawn], np.inf)
    best = np.argsort(cost, axis=1, kind="stable")[:, : rules.LIST_LENGTH]
    return np.take_along_axis(drawn, best, axis=1), usable.sum(axis=1).clip(max=rules.LIST_LENGTH)


def looked_at(position: np.ndarray) -> np.ndarray:
    """The chance of a look at each position, where 0 stands for an item that was not shown."""
    curve = rules.examination(np.arange(1, position.max(initial=0) + 1))
    return np.asarray(np.concatenate([[0.0], curve])[position])


def respond(lists: Lists, rows: slice, position: np.ndarray) -> Response:
    """What visitors do when these rows' items are shown at ``position``.

    Each item is looked at and clicked on its own. The highest click that convinces is booked.
    """
    luck, relevance = lists.luck[rows], lists.relevance[rows]
    seen = luck[..., 0] < looked_at(position)
    clicked = seen & (luck[..., 1] < relevance)
    convinced = clicked & (luck[..., 2] < lists.conversion[rows])
    highest = np.where(convinced, position, np.iinfo(np.int32).max).min(axis=1, keepdims=True)
    return Response(
        viewed=seen & (luck[..., 1] < rules.VIEWS_A_CLICK * relevance),
        clicked=clicked,
        booked=convinced & (position == highest),
    )


def view_detail(luck: np.ndarray) -> np.ndarray:
    """Which of ``VIEW_DETAILS`` was viewed: most often the first."""
    return np.asarray(luck[..., 3] ** 2 * len(VIEW_DETAILS), np.int64)
