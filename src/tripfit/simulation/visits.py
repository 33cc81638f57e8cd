"""One visitor at a time, for closed loops: a request goes out, an order comes back, they react."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import NamedTuple

import numpy as np

from tripfit.data.messages import Action, Event, Item, RankRequest
from tripfit.simulation import browsing
from tripfit.simulation.browsing import Lists
from tripfit.simulation.chance import ids
from tripfit.simulation.inventory import SUPPLIERS, Inventory
from tripfit.simulation.logs import list_table


class Worth(NamedTuple):
    """The exact expectation of one order of one list."""

    clicks: float
    bookings: float
    #: Dollars from bookings' margins, and from clicks' bids.
    margin: float
    bids: float


@dataclass(frozen=True, repr=False)
class Visit:
    """One list that a visitor asks for."""

    request: RankRequest
    #: Who it is, even where the request does not say.
    traveller_id: str
    _lists: Lists
    _row: int

    @property
    def relevance(self) -> np.ndarray:
        """The planted chance of a click on each of the request's items, if it is looked at."""
        return self._lists.relevance[self._row, : len(self.request.items)]

    @property
    def conversion(self) -> np.ndarray:
        """The planted chance that a click on each convinces the visitor to book."""
        return self._lists.conversion[self._row, : len(self.request.items)]

    def worth(self, shown: Sequence[str]) -> Worth:
        """What showing these item ids, in this order, yields on average."""
        columns = self._columns(shown)
        clicks = browsing.looked_at(np.arange(1, len(columns) + 1)) * self.relevance[columns]
        convinces = clicks * self.conversion[columns]
        books = convinces * np.cumprod(np.concatenate([[1.0], 1 - convinces]))[:-1]
        items = [self.request.items[column] for column in columns]
        margins, bids = [item.margin for item in items], [item.bid for item in items]
        return Worth(*map(float, (clicks.sum(), books.sum(), books @ margins, clicks @ bids)))

    def respond(self, shown: Sequence[str], list_id: str | None = None) -> list[Event]:
        """The visitor's views, clicks and booking, in order of time."""
        columns = self._columns(shown)
        position = np.zeros((1, self._lists.item.shape[1]), np.int64)
        position[0, columns] = np.arange(1, len(columns) + 1)
        response = browsing.respond(self._lists, slice(self._row, self._row + 1), position)
        details = browsing.view_detail(self._lists.luck[self._row])
        events = []
        for column in columns[response.viewed[0, columns]]:
            reached = int(position[0, column]) * browsing.SECONDS_A_POSITION
            events.append(self._event("view", column, reached, list_id))
            events[-1].detail = browsing.VIEW_DETAILS[details[column]]
            if response.clicked[0, column]:
                seconds = reached + browsing.SECONDS_TO_CLICK
                events.append(self._event("click", column, seconds, list_id))
        for column in np.flatnonzero(response.booked[0]).tolist():
            events.append(self._event("book", column, browsing.SECONDS_TO_BOOK, list_id))
            events[-1].user_id = self.traveller_id
            events[-1].booking_id = f"{self.request.session_id}-booking"
        return events

    def _columns(self, shown: Sequence[str]) -> np.ndarray:
        column_of = {item.item_id: column for column, item in enumerate(self.request.items)}
        return np.array([column_of[item_id] for item_id in shown], np.int64)

    def _event(self, action: Action, column: int, seconds: int, list_id: str | None) -> Event:
        request, item = self.request, self.request.items[column]
        return Event(
            action=action,
            session_id=request.session_id,
            user_id=request.user_id,
            timestamp=request.timestamp and request.timestamp + timedelta(seconds=seconds),
            item_id=item.item_id,
            list_id=list_id,
            price=item.price,
            days=item.days,
        )


def visits(stock: Inventory, lists: Lists) -> Iterator[Visit]:
    """The lists as requests, in order of time."""
    item_ids = ids("i", np.arange(len(stock))).to_list()
    days, bids = stock.days.tolist(), stock.bid.tolist()
    suppliers = [SUPPLIERS[number] for number in stock.supplier]
    margins = stock.margin(lists.item, lists.price)
    heads = list_table(lists).with_columns(traveller_id=ids("t", lists.trips.traveller))
    for head in heads.with_row_index("row").sort("timestamp", "row").iter_rows(named=True):
        row, length = head["row"], head["length"]
        cells = (matrix[row, :length].tolist() for matrix in (lists.item, lists.price, margins))
        items = [
            Item(
                item_id=item_ids[item],
                price=price,
                days=days[item],
                margin=margin,
                bid=bids[item],
                supplier_id=suppliers[item],
            )
            for item, price, margin in zip(*cells, strict=True)
        ]
        request = RankRequest(
            session_id=head["session_id"],
            user_id=head["user_id"],
            timestamp=head["timestamp"],
            check_in=head["check_in"],
            context={"destination": head["destination"], "device": head["device"]},
            items=items,
        )
        if items:
            yield Visit(request, head["traveller_id"], lists, row)
