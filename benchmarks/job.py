"""The whole job as processes: simulated CSV in, shipped defaults, everyone's top 10 in a file."""

from pathlib import Path
from tempfile import TemporaryDirectory

import polars as pl

from benchmarks.harness import Timing, main
from benchmarks.processes import python, tripfit
from tripfit.simulation.shapes import large_bookings

PAIR = ["user_id", "item_id"]
HELD_OUT_SHARE = 0.02


def write_files(folder: Path, scale: float) -> pl.DataFrame:
    """Write the earlier bookings, and return each traveller's first new item after them."""
    data = large_bookings(scale)
    assert data.bookings is not None
    assert data.catalog is not None
    log = data.bookings.sort("timestamp").select(*PAIR, "timestamp", "price", "days")
    cut = round(log.height * (1 - HELD_OUT_SHARE))
    earlier, later = log.head(cut), log.slice(cut)
    earlier.write_csv(folder / "bookings.csv", datetime_format="%Y-%m-%d %H:%M:%S")
    catalog = data.catalog.select("item_id", "name", "price", "days", "destination")
    catalog.write_csv(folder / "catalog.csv")
    returning = later.join(earlier, on="user_id", how="semi", maintain_order="left")
    new = returning.join(earlier, on=PAIR, how="anti", maintain_order="left")
    return new.unique("user_id", keep="first").select(PAIR)


def ndcg(lists: Path, held_out: pl.DataFrame) -> float:
    found = pl.scan_csv(lists).join(held_out.lazy(), on=PAIR)
    gain = found.select((1 / (pl.col("rank") + 1).log(2)).sum()).collect().item()
    return float(gain / held_out.height)


def time_job(scale: float, cold_too: bool) -> list[Timing]:
    with TemporaryDirectory() as name:
        folder = Path(name)
        held_out = write_files(folder, scale)
        files = ("--bookings", folder / "bookings.csv", "--catalog", folder / "catalog.csv")

        def ours() -> tuple[float, str]:
            cache = {"NUMBA_CACHE_DIR": str(folder / "kernels")}
            train = tripfit("train", *files, "--out", folder / "model", **cache)
            lists = tripfit("recommend", folder / "model", "--out", folder / "ours.csv", **cache)
            peak = max(train.peak_megabytes, lists.peak_megabytes)
            return (
                train.seconds + lists.seconds,
                f"train {train.seconds:.1f} s; peak {peak:,.0f} MB",
            )

        (cold, _), (warm, parts) = ours(), ours()
        peer = python("benchmarks.job_peer", folder / "bookings.csv", folder / "peer.csv")
        our_ndcg, peer_ndcg = (ndcg(folder / f"{side}.csv", held_out) for side in ("ours", "peer"))
    work = f"Whole job, {round(5_000_000 * scale):,} pairs"
    remark = f"NDCG@10 {our_ndcg:.4f}; peer {peer_ndcg:.4f}; {parts}"
    timings = [Timing(work, warm, "Polars + implicit", peer.seconds, remark)]
    if cold_too:
        timings.append(Timing(f"{work}, compiling first", cold, "Polars + implicit", peer.seconds))
    return timings


def run(scale: float) -> list[Timing]:
    return [*time_job(scale, cold_too=True), *time_job(scale / 10, cold_too=False)]


if __name__ == "__main__":
    main(run)
