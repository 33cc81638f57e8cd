"""Threads, as a user of the whole library meets them."""

import os
import subprocess
import sys
from contextlib import nullcontext

from threadpoolctl import threadpool_info, threadpool_limits

import tripfit
from tripfit import progress
from tripfit.kernels.threads import thread_count
from tripfit.simulation import Market

TRAIN_AND_RECOMMEND = """
import sys, tripfit
from tripfit.simulation import Market

market, threads = Market(travellers=4000, items=240), int(sys.argv[1])
bookings = market.bookings(16_000).sample(fraction=1, shuffle=True, seed=threads)
catalog = market.catalog().sample(fraction=1, shuffle=True, seed=threads)
for name in ("auto", "gcpmf"):
    options = {"model": name, "epochs": 2, "negatives": 80, "threads": threads}
    model = tripfit.train(bookings=bookings, catalog=catalog, **options)
    print(model.recommend(bookings["user_id"].unique().sort()[:300].to_list()).write_csv())
"""


def test_two_processes_agree_whatever_their_threads_hash_seeds_and_row_order():
    def lists(threads):
        pools = dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"], threads)
        env = os.environ | pools | {"PYTHONHASHSEED": threads, "POLARS_MAX_THREADS": threads}
        command = [sys.executable, "-c", TRAIN_AND_RECOMMEND, threads]
        return subprocess.check_output(command, env=env, text=True).split("\n")

    alone = lists("1")
    assert len(alone) > 2 * 300 * 10
    assert lists("4") == alone


def test_training_keeps_every_pool_within_its_threads_and_then_restores_them():
    def sizes():
        return {pool["num_threads"] for pool in threadpool_info()}

    market, seen = Market(travellers=300, items=60), set()
    display = nullcontext(lambda _: seen.update(sizes(), [thread_count()]))
    tripfit.train(bookings=market.bookings())  # Loads every library that training uses.
    with threadpool_limits(5), progress.shown_by(lambda *_: display):
        tripfit.train(bookings=market.bookings(), threads=2)
        assert sizes() == {5}
    assert max(seen) == 2
