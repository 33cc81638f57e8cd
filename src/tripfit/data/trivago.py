"""trivago's session log, from the RecSys Challenge 2019.

The log records a list at its click, after the visitor has browsed that very page. Unless the
challenge's rules are asked for, each list is moved back to when its page was drawn.
"""

import numpy as np
import polars as pl

from tripfit.data.cells import Cells
from tripfit.data.journal import counted
from tripfit.data.limits import require_modest_lists
from tripfit.data.page_draw import page_draws
from tripfit.data.sheets import FILE, ROW, Sheet
from tripfit.data.tables import ACTIONS, IMPRESSIONS, LISTS, WHEN, Searches, conform
from tripfit.data.values import as_text
from tripfit.errors import DataError
from tripfit.progress import notices

_CLICKOUT = "clickout item"
#: trivago's action_type → action, detail. Without a detail, the row's reference is the detail.
_ACTIONS = {
    _CLICKOUT: ("click", None),
    "interaction item image": ("view", "image"),
    "interaction item info": ("view", "info"),
    "interaction item rating": ("view", "rating"),
    "interaction item deals": ("view", "deals"),
    "search for item": ("search", "item"),
    "search for destination": ("search", "destination"),
    "search for poi": ("search", "poi"),
    "filter selection": ("filter", None),
    "change of sort order": ("sort", None),
}
_KIND = pl.Enum(list(_ACTIONS))
_VIEWS = [kind for kind, (action, _) in _ACTIONS.items() if action == "view"]
_EVENT = pl.Schema({name: ACTIONS[name] for name in ("user_id", "session_id", *WHEN)})
_PAGE = ("impressions", "prices", "city", "platform", "device", "current_filters")
_SORT_ORDER = r"(?:^|\|)((?:Sort [bB]y|Focus on) [^|]+|Best Value)"
_LISTS_AT_ONCE, _EVENTS_AT_ONCE = 40_000, 1_000_000

#: What names a clickout, in the log, in a submission and in the ground truth alike.
LIST_ID = pl.format("{}:{}:{}", "session_id", pl.col("timestamp").dt.epoch("s"), "step")


def read_trivago(sheet: Sheet) -> Searches:
    """The log. A clickout without a reference is a list whose click is not known."""
    events = _events(sheet)
    clickouts = _clickouts(sheet, events)
    lists = clickouts.with_columns(
        clickout_timestamp=pl.col("timestamp").dt.epoch("s"), clickout_step="step"
    )
    if not sheet.journal.settings.challenge:
        lists = lists.with_columns(page_draws(events, events["kind"].is_in(_VIEWS), clickouts))
    actions = _actions(events, clickouts["#event"])
    del events  # the largest table, and the impressions are still to come
    lists = lists.sort(*WHEN, "list_id")
    impressions, lengths = _impressions(sheet, lists)
    lists = lists.select(
        *(name for name in (*LISTS, "platform", "device", "current_filters") if name in lists),
        length=lengths,
        destination=pl.col("city"),
        labelled=pl.col("reference").is_not_null(),
        settled=pl.col("reference").is_not_null(),
        nightly=True,
        sort_order=pl.col("current_filters").str.extract(_SORT_ORDER),
    )
    clicks = impressions.filter("clicked").select("list_id", "price")
    if strays := int(lists["labelled"].sum()) - clicks.height:
        notices.info(f"The hotel clicked is not in its list in {counted(strays, 'clickout')}.")
    clicks = clickouts.select("list_id").join(clicks, "list_id", "left", maintain_order="left")
    actions = [part.hstack([c.gather(part["#click"]) for c in clicks]) for part in actions]
    return Searches(
        conform(lists, LISTS),
        conform(impressions, IMPRESSIONS),
        conform(pl.concat(actions).drop("#click"), ACTIONS),
    )


def _events(sheet: Sheet) -> pl.DataFrame:
    """Every row, without the wide columns that only clickouts need, by session and time."""
    cells = Cells.of(sheet, ["session_id"], [*_EVENT, "action_type", "reference"])
    kind = pl.lit(_CLICKOUT, _KIND)  # the ground truth has nothing else, and does not say so
    if "action_type" in sheet.indices:
        kind = pl.lit(cells.column("action_type", pl.String()).cast(_KIND, strict=False))
    schema = pl.Schema({**_EVENT, "reference": pl.String()})
    events = conform(cells.typed(schema), schema)
    events = events.hstack(cells.origins()).with_columns(kind=kind)
    del cells
    unusable = pl.any_horizontal(pl.col("kind", *WHEN).is_null())
    events = sheet.skip(events, unusable, "without a timestamp, step or known action_type")
    order = ("session_id", *WHEN)
    if not _is_grouped(events):
        events = events.sort(*order, "kind", "reference")
        repeat = pl.all_horizontal(pl.col(*order) == pl.col(*order).shift())
        events = sheet.skip(events, repeat, "repeating a step of their session")
    return events


def _is_grouped(events: pl.DataFrame) -> bool:
    """Whether each session's rows are together and in order, as trivago wrote them."""
    session, time, step = (pl.col(name) for name in ("session_id", *WHEN))
    begins = session.ne_missing(session.shift())
    later = (time > time.shift()) | ((time == time.shift()) & (step > step.shift()))
    together = session.filter(begins).is_unique().all()
    return bool(events.select(together & (begins | later).all()).item())


def _clickouts(sheet: Sheet, events: pl.DataFrame) -> pl.DataFrame:
    """The clickouts with their pages, in the order of ``events``, whose row is ``#event``."""
    pages = sheet.load(_PAGE, where=pl.col("impressions").is_not_null())
    cells = Cells(sheet, pages)
    pages = conform(
        cells.typed(pl.Schema(dict.fromkeys(_PAGE, pl.String()))).hstack(cells.origins()),
        pl.Schema(dict.fromkeys(_PAGE, pl.String())),
    )
    clickouts = (
        events.with_row_index("#event")
        .filter(pl.col("kind") == _CLICKOUT)
        .join(pages, on=[FILE, ROW], how="left", maintain_order="left")
        .with_columns(list_id=LIST_ID)
    )
    clickouts = sheet.skip(clickouts, pl.col("impressions").is_null(), "of clickouts with no list")
    length, priced = (pl.col(name).str.count_matches("|", literal=True) + 1 for name in _PAGE[:2])
    require_modest_lists(*clickouts.select("list_id", length))
    uneven = clickouts.filter(length != priced)
    if uneven.height:
        raise DataError(
            f"{sheet.place(uneven, 'prices')} does not have one price for each impression. "
            "Correct it, or leave the cell empty."
        )
    return clickouts


def _impressions(sheet: Sheet, lists: pl.DataFrame) -> tuple[pl.DataFrame, pl.Series]:
    """A row per hotel shown, and each list's length. In slices, to bound the working memory."""
    pieces = [
        _exploded(sheet, lists.slice(start, _LISTS_AT_ONCE))
        for start in range(0, max(lists.height, 1), _LISTS_AT_ONCE)
    ]
    impressions = pl.concat(piece for piece, _ in pieces)
    return (
        impressions.with_columns(input_position="position", booked=False),
        pl.concat(lengths for _, lengths in pieces),
    )


def _exploded(sheet: Sheet, lists: pl.DataFrame) -> tuple[pl.DataFrame, pl.Series]:
    length = pl.col("impressions").str.count_matches("|", literal=True)
    no_prices = pl.lit("").str.pad_end(length, "|")
    shown = (
        lists.with_row_index("#list")
        .select(
            "#list",
            item_id=pl.col("impressions").str.split("|"),
            prices=pl.coalesce("prices", no_prices).str.split("|"),
        )
        .explode("item_id", "prices")
    )
    shown = shown.with_columns(as_text(shown["item_id"]))
    keys = shown.select("#list", "item_id")
    if keys["item_id"].has_nulls() or keys.hash_rows().n_unique() < keys.height:
        once = shown.drop_nulls("item_id").unique(keys.columns, keep="first", maintain_order=True)
        repeats = counted(shown.height - once.height, "impression")
        notices.warning(f"Skipped {repeats} without a hotel, or repeating one in its list.")
        shown = once
    owner = shown["#list"].to_numpy()
    lengths = np.bincount(owner, minlength=lists.height)
    owners = lists.select("list_id", "reference", FILE, ROW)[owner]
    cells = Cells(sheet, owners.select(FILE, ROW).with_columns(shown["prices"]))
    impressions = owners.select(
        "list_id",
        item_id=shown["item_id"],
        position=pl.Series(np.arange(len(owner)) - (np.cumsum(lengths) - lengths)[owner] + 1),
        price=cells.column("prices", pl.Float64(), "price"),
        clicked=pl.col("reference").eq_missing(shown["item_id"]),
    )
    return impressions.cast({"position": pl.Int32}), pl.Series(lengths, dtype=pl.Int32)


def _actions(events: pl.DataFrame, clickouts: pl.Series) -> list[pl.DataFrame]:
    """The actions in time order, in slices. ``#click`` numbers those that are ``clickouts``."""
    numbers = pl.Series("#click", np.arange(len(clickouts), dtype=np.uint32))
    click = numbers.clear(events.height).scatter(clickouts, numbers)
    events = events.drop(FILE, ROW).with_columns(click)
    order = events.select(pl.arg_sort_by(*WHEN, "session_id")).to_series()
    return [
        _as_actions(events[order.slice(start, _EVENTS_AT_ONCE)])
        for start in range(0, max(events.height, 1), _EVENTS_AT_ONCE)
    ]


def _as_actions(events: pl.DataFrame) -> pl.DataFrame:
    reference = pl.col("reference")
    events = events.filter((pl.col("kind") != _CLICKOUT) | reference.is_not_null())
    kinds = events["kind"].to_physical()
    action, detail = (
        pl.Series(words).gather(kinds) for words in zip(*_ACTIONS.values(), strict=True)
    )
    on_hotel = pl.lit(action.is_in(["click", "view"]) | detail.eq_missing("item"))
    return events.select(
        *_EVENT,
        "#click",
        action=action,
        item_id=pl.when(on_hotel & (reference != "unknown")).then(reference),
        detail=pl.coalesce(detail, pl.when(~on_hotel).then(reference)),
    )
