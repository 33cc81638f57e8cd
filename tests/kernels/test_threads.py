import os
import threading

import lightgbm  # noqa: F401  Loads OpenMP, so that there is a pool of each kind to limit.
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from tripfit.kernels.threads import available_cpus, limit_threads, parallel_map, spans, thread_count


def pool_sizes():
    return {pool["num_threads"] for pool in threadpool_info()}


def test_every_native_pool_is_limited_and_then_restored_even_after_an_error():
    def fail_within_the_limit():
        with limit_threads(2):
            assert pool_sizes() == {2} == {thread_count()}
            raise KeyError

    before = thread_count()
    with threadpool_limits(3):
        with pytest.raises(KeyError):
            fail_within_the_limit()
        assert pool_sizes() == {3}
    assert thread_count() == before


@pytest.mark.parametrize(
    ("files", "cpus"),
    [
        ({}, 8),
        ({"cpu.max": "max 100000\n"}, 8),
        ({"cpu.max": "250000 100000\n"}, 3),
        ({"cpu.max": "1000 100000\n"}, 1),
        ({"cpu.max": "6400000 100000\n"}, 8),
        ({"cpu/cpu.cfs_quota_us": "200000\n", "cpu/cpu.cfs_period_us": "100000\n"}, 2),
        ({"cpu/cpu.cfs_quota_us": "-1\n", "cpu/cpu.cfs_period_us": "100000\n"}, 8),
    ],
)
def test_the_default_respects_a_containers_allowance(files, cpus, tmp_path, monkeypatch):
    monkeypatch.setattr(os, "process_cpu_count", lambda: 8)
    (tmp_path / "cpu").mkdir()
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    assert available_cpus(tmp_path) == cpus


def test_pieces_run_on_just_the_threads_allowed_and_start_no_more():
    both = threading.Barrier(2, timeout=30)

    def work(piece):
        both.wait()
        return piece, set(parallel_map(lambda _: threading.get_ident(), range(5)))

    with limit_threads(2):
        pieces, threads = zip(*parallel_map(work, range(20)), strict=True)
    assert pieces == tuple(range(20))
    assert len(set().union(*threads)) == 2


def test_a_failing_piece_raises_in_the_caller():
    with limit_threads(2), pytest.raises(ZeroDivisionError):
        parallel_map(lambda piece: 1 / piece, [2, 1, 0, 3])


def test_spans_cover_a_range_once():
    assert spans(7, 3) == [(0, 3), (3, 6), (6, 7)]
    assert spans(0, 3) == []
