"""Every command and Python call, on a simulated market and on one ten times its size."""

import argparse
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import polars as pl

import tripfit
from benchmarks import processes
from benchmarks.harness import best_of, duration, print_table

#: Travellers, items and sessions of the larger market.
LARGE = (200_000, 15_000, 100_000)
FACTORS = (10, 32, 100)


def commands(folder: Path, scale: float) -> Iterator[tuple[str, list[object]]]:
    travellers, items, sessions = (round(size * scale) for size in LARGE)
    sizes = ["--travellers", travellers, "--items", items, "--sessions", sessions, "--seed", 7]
    bookings = ["--bookings", folder / "bookings.parquet", "--catalog", folder / "catalog.parquet"]
    searches, model, out = folder / "searches", folder / "model", ["--out", folder / "out.csv"]
    everything = [*bookings, "--searches", searches]
    yield "--help", ["--help"]
    yield "simulate", ["simulate", "--out", folder, *sizes]
    yield "check", ["check", *everything]
    for name in ("auto", "gcpmf"):
        for factors in FACTORS:
            chosen = ["--model", name, "--factors", factors, "--out", model]
            yield f"train, {name}, {factors} factors", ["train", *bookings, *chosen]
    yield "train, bookings and searches", ["train", *everything, "--out", model]
    first = pl.read_parquet(folder / "bookings.parquet").row(0, named=True)
    yield "recommend, one traveller", ["recommend", model, "--user", first["user_id"]]
    yield "recommend, everyone", ["recommend", model, *out]
    yield "budgets", ["budgets", model, *out]
    yield "similar", ["similar", model, first["item_id"]]
    yield "rank", ["rank", model, searches, *out]
    yield "evaluate, with report", ["evaluate", *everything, "--report", folder / "report.html"]
    yield "estimate frontier", ["estimate", "frontier", model, searches]


def calls(folder: Path) -> dict[str, Callable[[], object]]:
    model = tripfit.load(folder / "model")
    bookings = pl.read_parquet(folder / "bookings.parquet").head(1000)
    user, item = bookings.select("user_id", "item_id").row(0)
    items = pl.read_parquet(folder / "catalog.parquet").select("item_id", "price").head(25)
    clicks = items.head(3).with_columns(action=pl.lit("click")).to_dicts()
    new = bookings.drop("booking_id").with_columns("new " + pl.col("user_id"))
    return {
        "load": partial(tripfit.load, folder / "model"),
        "save": partial(model.save, folder / "copy"),
        "recommend, one traveller": partial(model.recommend, user),
        "rank, 25 items": partial(model.rank, items.to_dicts(), clicks, user),
        "budgets, one traveller": partial(model.budgets, user),
        "similar": partial(model.similar, item),
        "explain": partial(model.explain, user, item),
        "updated, 1,000 bookings": partial(model.updated, new),
    }


def measure(scale: float) -> dict[str, str]:
    cells = {}
    with TemporaryDirectory() as name:
        for work, arguments in commands(Path(name), scale):
            seconds, megabytes = processes.tripfit(*arguments)
            cells[f"`tripfit` {work}"] = f"{duration(seconds)}, {megabytes:,.0f} MB"
        for work, call in calls(Path(name)).items():
            cells[f"Python {work}"] = duration(best_of(call, 5))
    return cells


def report(scale: float) -> None:
    measure(min(scale / 10, 0.01))  # so that no cell includes compiling
    small, large = measure(scale / 10), measure(scale)
    sizes = [f"{round(LARGE[0] * share):,} travellers" for share in (scale / 10, scale)]
    print_table(["Work", *sizes], ([work, small[work], large[work]] for work in small))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=1.0, help="share of the full input size")
    report(parser.parse_args().scale)
