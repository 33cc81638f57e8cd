"""The log of a site that does not run tripfit yet, as canonical tables."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from tripfit.data.tables import ACTIONS, IMPRESSIONS, LISTS, Searches, conform
from tripfit.simulation import browsing, rules
from tripfit.simulation.brochure import PLACE_NAMES
from tripfit.simulation.browsing import Lists, Response
from tripfit.simulation.chance import SECONDS_A_DAY, ids, timestamps, words
from tripfit.simulation.demand import World
from tripfit.simulation.history import booking_table
from tripfit.simulation.inventory import SUPPLIERS
from tripfit.simulation.places import THEMES


@dataclass(frozen=True)
class Log:
    """Sessions, the bookings made in them, and the truth behind each impression."""

    searches: Searches
    bookings: pl.DataFrame
    #: ``list_id``, ``item_id``, ``relevance``, ``conversion``, aligned with the impressions.
    truth: pl.DataFrame


def record(world: World, rng: np.random.Generator, lists: Lists) -> Log:
    """Show the lists: most in the caller's order, some shuffled, a few sorted by the visitor."""
    count = len(lists.length)
    by_price = rng.random(count) < rules.SORTED_SHARE
    randomised = ~by_price & (rng.random(count) < rules.RANDOMISED_SHARE)
    key = np.where(by_price[:, None], lists.price, np.arange(lists.item.shape[1]))
    key[randomised] = rng.random(key[randomised].shape)
    shown = np.argsort(np.where(lists.filled, key, np.inf), axis=1, kind="stable")
    position = (np.argsort(shown, axis=1) + 1) * lists.filled
    response = browsing.respond(lists, slice(None), position)

    heads = list_table(lists).with_columns(
        sort=pl.when(pl.Series(by_price)).then(pl.lit("price")),
        randomised=randomised,
        labelled=True,
        settled=True,
    )
    in_time = heads.with_row_index().filter(pl.col("length") > 0).sort("timestamp", "list_id")
    order = in_time["index"].to_numpy()
    row, column = np.nonzero(lists.filled[order])
    cells = order[row], column
    impressions = _impressions(world, lists, cells, position, response, by_price)
    impressions = impressions.with_columns(list_id=heads["list_id"].gather(cells[0]))
    return Log(
        Searches(
            conform(in_time.drop("index"), LISTS),
            conform(impressions, IMPRESSIONS),
            _actions(lists, heads, position, response),
        ),
        _bookings(world, lists, response),
        impressions.select("list_id", "item_id").with_columns(
            relevance=lists.relevance[cells], conversion=lists.conversion[cells]
        ),
    )


def list_table(lists: Lists) -> pl.DataFrame:
    """What the site knows of each search before it shows anything."""
    sessions = ids("s", lists.session)
    return pl.select(
        list_id=sessions + "-" + pl.Series(lists.turn + 1).cast(pl.String),
        session_id=sessions,
        user_id=pl.when(pl.Series(lists.signed_in)).then(ids("t", lists.trips.traveller)),
        timestamp=timestamps(lists.trips.day),
        length=pl.Series(lists.length),
        destination=words(PLACE_NAMES, lists.place),
        check_in=timestamps(lists.trips.start_day).dt.date(),
        device=words(browsing.DEVICES, lists.device),
    )


def _impressions(
    world: World,
    lists: Lists,
    cells: tuple[np.ndarray, np.ndarray],
    position: np.ndarray,
    response: Response,
    by_price: np.ndarray,
) -> pl.DataFrame:
    stock, (row, column) = world.inventory, cells
    item, price, shown_at = lists.item[cells], lists.price[cells], position[cells]
    # The chance of this position before the coin for a shuffle was tossed.
    share = rules.RANDOMISED_SHARE
    propensity = share / lists.length[row] + (1 - share) * (shown_at == column + 1)
    return pl.DataFrame(
        {
            "item_id": ids("i", np.arange(len(stock))).gather(item),
            "position": shown_at,
            "input_position": column + 1,
            "price": price,
            "days": stock.days[item],
            "clicked": response.clicked[cells],
            "booked": response.booked[cells],
            "propensity": np.where(by_price[row], 1.0, propensity),
            "margin": stock.margin(item, price),
            "bid": stock.bid[item],
            "supplier_id": words(SUPPLIERS, stock.supplier[item]),
        }
    )


def _actions(
    lists: Lists, heads: pl.DataFrame, position: np.ndarray, response: Response
) -> pl.DataFrame:
    def happen(action: str, row: np.ndarray, seconds: np.ndarray | int) -> pl.DataFrame:
        when = timestamps(lists.trips.day[row] + seconds / SECONDS_A_DAY)
        who = heads.select("session_id", "user_id", "list_id")[row]
        return who.with_columns(timestamp=when, action=pl.lit(action))

    def on_items(action: str, done: np.ndarray, seconds: np.ndarray) -> pl.DataFrame:
        return happen(action, np.nonzero(done)[0], seconds[done]).with_columns(
            item_id=ids("i", lists.item[done]), price=lists.price[done]
        )

    reached = position * browsing.SECONDS_A_POSITION
    moved = np.flatnonzero((lists.turn == 0) | (np.diff(lists.place, prepend=-1) != 0))
    filtered = np.flatnonzero(lists.filtered)
    viewed = words(browsing.VIEW_DETAILS, browsing.view_detail(lists.luck[response.viewed]))
    bookers = ids("t", lists.trips.traveller[response.booked.any(axis=1)])
    kinds = [
        happen("search", moved, -4).with_columns(detail=heads["destination"][moved], list_id=None),
        happen("filter", filtered, -2).with_columns(
            detail=words(THEMES, lists.trips.theme[filtered]), list_id=None
        ),
        on_items("view", response.viewed, reached).with_columns(detail=viewed),
        on_items("click", response.clicked, reached + browsing.SECONDS_TO_CLICK),
        # A guest signs in to book.
        on_items(
            "book", response.booked, np.full_like(reached, browsing.SECONDS_TO_BOOK)
        ).with_columns(user_id=bookers),
    ]
    return pl.concat(conform(kind, ACTIONS) for kind in kinds).sort("timestamp", "session_id")


def _bookings(world: World, lists: Lists, response: Response) -> pl.DataFrame:
    row = np.nonzero(response.booked)[0]
    trips, item = lists.trips.take(row), lists.item[response.booked]
    table = booking_table(world, trips, item, ids("w", lists.session[row]))
    return table.with_columns(
        timestamp=timestamps(trips.day + browsing.SECONDS_TO_BOOK / SECONDS_A_DAY)
    )


def combine(logs: list[Log]) -> Log:
    """Several parts as one log, in the canonical order."""
    if len(logs) == 1:
        return logs[0]
    lists = pl.concat(log.searches.lists for log in logs).sort("timestamp", "list_id")

    def in_order(frames: list[pl.DataFrame]) -> pl.DataFrame:
        heads = lists.select("list_id")
        return heads.join(pl.concat(frames), on="list_id", maintain_order="left_right")

    searches = Searches(
        lists=lists,
        impressions=in_order([log.searches.impressions for log in logs]),
        actions=pl.concat(log.searches.actions for log in logs).sort("timestamp", "session_id"),
    )
    bookings = pl.concat(log.bookings for log in logs)
    return Log(searches, bookings, in_order([log.truth for log in logs]))
