"""trivago's session log, from the RecSys Challenge 2019.

The log records a list at its click, after the visitor has browsed that very page. Unless the
challenge's rules are asked for, each list is moved back to when its page was drawn.
"""

import numpy as np
import polars as pl

from tripfit.data.cells import Cells
from tripfit.data.journal import counted
from tripfit.data.limits import require_modest_lists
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
_EVENT = pl.Schema({name: ACTIONS[name] for name in ("user_id", "session_id", *WHEN)})
_PAGE = ("impressions", "prices", "city", "platform", "device", "current_filters")
_SORT_ORDER = r"(?:^|\|)((?:Sort [bB]y|Focus on) [^|]+|Best Value)"
_LISTS_AT_ONCE = 100_000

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
        lists = lists.with_columns(_page_draws(events, clickouts))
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
    prices = clickouts.select("list_id").join(clicks, "list_id", "left", maintain_order="left")
    return Searches(
        conform(lists, LISTS),
        conform(impressions, IMPRESSIONS),
        _actions(events, clickouts["#event"], prices),
    )


def _events(sheet: Sheet) -> pl.DataFrame:
    """Every row, without the wide columns that only clickouts need, by session and time."""
    cells = Cells.of(sheet, ["session_id"], [*_EVENT, "action_type", "reference"])
    kind = pl.lit(_CLICKOUT, _KIND)  # the ground truth has nothing else, and does not say so
    if "action_type" in sheet.indices:
        kind = pl.lit(cells.column("action_type", pl.String()).cast(_KIND, strict=False))
    events = cells.typed(pl.Schema({**_EVENT, "reference": pl.String()}))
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


def _page_draws(events: pl.DataFrame, clickouts: pl.DataFrame) -> pl.DataFrame:
    """When each clickout's page was drawn: just after the last row that was not on that page.

    A row is on the page of its session's next clickout if it is a view of one of that page's
    hotels, or a clickout on the same list. The draw takes the time of the row before the run,
    because the run's own times would tell how long the visitor looked.
    """
    at = clickouts["#event"].to_numpy()
    rows = np.arange(at[-1] if len(at) else 0)
    following = np.searchsorted(at, rows, side="right")
    sessions = events["session_id"].rle_id().to_numpy()
    on_page = np.zeros(len(rows), dtype=bool)
    pages = clickouts["impressions"].str.replace_all(" ", "", literal=True)
    on_page[at[:-1]] = (pages == pages.shift(-1))[:-1].to_numpy()
    is_view = events["kind"].is_in([kind for kind in _ACTIONS if kind.startswith("interaction")])
    views = np.flatnonzero(is_view.to_numpy()[: len(rows)])
    viewed = pl.lit("|" + events["reference"].gather(views) + "|")
    page = pl.lit(("|" + pages + "|").gather(following[views]))
    listed = pl.select(page.str.contains(viewed, literal=True)).to_series()
    on_page[views] = listed.fill_null(False).to_numpy()
    on_page &= sessions[rows] == sessions[at[following]]

    # The first row of each run; before it stands the row that led to the page, if any does.
    run_starts = np.maximum.accumulate(np.concatenate([[0], np.where(on_page, 0, rows + 1)]))[at]
    has_prior = (run_starts > 0) & (sessions[run_starts - 1] == sessions[at])
    prior: pl.DataFrame = events.select(WHEN)[run_starts - has_prior]
    first_step = pl.col("step").clip(upper_bound=1)
    return prior.with_columns(
        step=pl.when(pl.Series(has_prior)).then(pl.col("step") + 1).otherwise(first_step)
    )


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


def _actions(events: pl.DataFrame, clickouts: pl.Series, clicks: pl.DataFrame) -> pl.DataFrame:
    """The actions in time order. ``clicks`` has the list and price of those rows of ``events``."""
    click_of = np.full(events.height, -1, dtype=np.int32)
    click_of[clickouts.to_numpy()] = np.arange(len(clickouts))
    masked = (pl.col("kind") == _CLICKOUT) & pl.col("reference").is_null()
    events = events.drop(FILE, ROW).with_columns(click=click_of).filter(~masked)
    events = events[events.select(pl.arg_sort_by(*WHEN, "session_id")).to_series()]
    kinds = events["kind"].to_physical()
    action, detail = (
        pl.Series(words).gather(kinds) for words in zip(*_ACTIONS.values(), strict=True)
    )
    on_hotel = action.is_in(["click", "view"]) | detail.eq_missing("item")
    reference, click = pl.col("reference"), events["click"].replace(-1, None)
    return conform(
        events.select(
            *_EVENT,
            *(column.gather(click) for column in clicks),
            action=action,
            item_id=pl.when(on_hotel & (events["reference"] != "unknown")).then(reference),
            detail=pl.coalesce(detail, pl.when(~on_hotel).then(reference)),
        ),
        ACTIONS,
    )
