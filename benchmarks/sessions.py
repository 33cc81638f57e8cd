"""The ranker's speed: feature replay, one live list, and training on a log of trivago's size.

The log is generated, in trivago's layout and proportions: 16M events, a tenth of them clickouts
on lists of 25 among 900,000 hotels. It measures speed and says nothing of quality.
"""

import tempfile
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks import processes
from benchmarks.harness import Timing, best_of, main
from tripfit.data.messages import Event, Item, RankRequest
from tripfit.data.searches import read_searches
from tripfit.data.tables import Searches
from tripfit.kernels.threads import parallel_map, spans
from tripfit.model.model import load
from tripfit.ranker.describer import FINAL
from tripfit.ranker.ranker import Ranker
from tripfit.ranker.replay import Replay
from tripfit.ranker.timeline import pack_event, pack_list
from tripfit.settings import ReadSettings

EVENTS = 16_000_000
HOTELS = 900_000
SESSION_EVENTS, LIST_LENGTH, CITY_HOTELS = 18, 25, 100
PART_EVENTS = 500_000
START = datetime(2018, 11, 1, tzinfo=UTC)
#: Each action's share of trivago's rows.
ACTIONS = {
    "clickout item": 0.10,
    "interaction item image": 0.74,
    "interaction item info": 0.05,
    "filter selection": 0.07,
    "search for destination": 0.04,
}
#: The challenge winner's feature code, on one core.
WINNER_EVENTS_A_SECOND = 425


def generate(first: int, stop: int, cities: int) -> pl.DataFrame:
    """Rows ``first`` to ``stop``. People stay with a hotel for a while, and prefer the top."""
    random, count = np.random.default_rng(first), stop - first
    session = np.cumsum(random.random(count) < 1 / SESSION_EVENTS)
    sessions = session[-1] + 1
    step = np.arange(count) - np.searchsorted(session, session) + 1
    began = START.timestamp() + random.integers(0, 6 * 86_400, sessions)
    city = (cities * random.random(sessions) ** 3).astype(int)[session]
    top = city * CITY_HOTELS + random.integers(0, CITY_HOTELS - LIST_LENGTH, sessions)[session]
    place = (LIST_LENGTH * random.random(count) ** 3).astype(int)[
        np.cumsum(random.random(count) < 0.3) % count
    ]
    rows = pl.DataFrame(
        {
            "user_id": first + session * 4 // 5,
            "session_id": first + session,
            "timestamp": began[session].astype(int) + 9 * step,
            "step": step,
            "action_type": random.choice(list(ACTIONS), count, p=list(ACTIONS.values())),
            "reference": top + place,
            "platform": random.choice(["US", "BR", "DE", "UK", "MX"], sessions)[session],
            "city": city,
            "device": random.choice(["desktop", "mobile", "tablet"], sessions)[session],
            "top": top,
        }
    )
    clickout = pl.col("action_type") == "clickout item"
    hotels = pl.when(clickout).then(pl.int_ranges("top", pl.col("top") + LIST_LENGTH))
    return rows.with_columns(
        pl.format("U{}", pl.col("user_id").cast(str).str.zfill(11)).alias("user_id"),
        pl.format("s{}", pl.col("session_id").cast(str).str.zfill(12)).alias("session_id"),
        city=pl.format("City {}, Country", "city"),
        current_filters=pl.lit(None, str),
        impressions=hotels.cast(pl.List(pl.String)).list.join("|"),
        prices=hotels.list.eval((pl.element() * 7919 % 211 + 30).cast(str)).list.join("|"),
    ).drop("top")


def write_log(path: Path, events: int) -> None:
    cities = max(HOTELS * events // EVENTS // CITY_HOTELS, 1)
    with path.open("wb") as file:
        for first, stop in spans(events, PART_EVENTS):
            generate(first, stop, cities).write_csv(file, include_header=first == 0)


def replay(ranker: Ranker, searches: Searches) -> None:
    """Every list's features, from the canonical tables."""
    winder = Replay(searches)

    def describe(span: tuple[int, int]) -> None:
        reel = winder.reel(span)
        reel.queries["period"] = FINAL
        ranker.scorer.describer.of_reel(searches, reel)

    parallel_map(describe, winder.spans)


def live_list(ranker: Ranker, repeats: int = 2000) -> Timing:
    items = [Item(item_id=str(n), price=30.0 + n * 7919 % 211) for n in range(LIST_LENGTH)]
    history = pack_list(RankRequest(session_id="s", items=items, timestamp=START))
    for step in range(1, 21):
        moment, action = START + timedelta(seconds=step), "view" if step % 4 else "click"
        history += pack_event(
            Event(action=action, session_id="s", item_id=str(step // 3), timestamp=moment)
        )
    request = RankRequest(session_id="s", items=items, timestamp=START + timedelta(minutes=1))
    seconds = best_of(lambda: [ranker.score_list(request, history, None) for _ in range(repeats)])
    trees = ranker.scorer.forest.n_trees
    return Timing(
        "one live list: 25 items, 20 events",
        seconds / repeats,
        remark=f"features and {trees} trees",
    )


def run(scale: float) -> list[Timing]:
    events = round(EVENTS * scale)
    with tempfile.TemporaryDirectory() as folder:
        log, model = Path(folder, "log.csv"), Path(folder, "ranker.tripfit")
        write_log(log, events)
        cost = processes.tripfit("train", "--searches", log, "--out", model)
        ranker = load(model).ranker
        write_log(log, events // 8)
        searches = read_searches(log, ReadSettings())
    seconds = best_of(lambda: replay(ranker, searches), 2)
    return [
        Timing(
            f"session features, {events // 8:,} events",
            seconds,
            remark=f"{events // 8 / seconds:,.0f} events/s; the challenge winner's code, run "
            f"apart on one core, did {WINNER_EVENTS_A_SECOND}",
        ),
        Timing(
            f"{events:,} events in a CSV file → trained ranker, as a process",
            cost.seconds,
            remark=f"peak memory {cost.peak_megabytes / 1024:.1f} GiB",
        ),
        live_list(ranker),
    ]


if __name__ == "__main__":
    main(run)
