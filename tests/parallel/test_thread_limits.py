"""BLAS and OpenMP use one thread during a call, and regain their limits afterwards."""

import os
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import generic_tasks as tasks
import pytest
import sklearn  # noqa: F401 (It loads OpenMP, whose limit is per thread.)
from threadpoolctl import threadpool_info, threadpool_limits

from first_py._parallel import Executor, parallel_map, thread_limits


def run_overlapping_calls(read_limits):
    """Return `read_limits()` from inside a second call, after the first call has ended."""
    second_started, first_ended = threading.Event(), threading.Event()

    def run_second_call():
        with Executor():
            second_started.set()
            assert first_ended.wait(30)
            return read_limits()

    with ThreadPoolExecutor(1) as other_thread:
        with Executor():
            second_call = other_thread.submit(run_second_call)
            assert second_started.wait(30)
        first_ended.set()
        return second_call.result()


def test_native_threads_are_limited_and_restored(backend_options, worker_log):
    assert {library["user_api"] for library in threadpool_info()} >= {"openmp"}
    with threadpool_limits(2):
        with Executor(**backend_options):
            limits = parallel_map(tasks.get_native_thread_limits, None, range(6), seconds=1)
        assert tasks.get_native_thread_limits() == {2}
    worker_log.assert_ran_on(**backend_options)
    assert limits == [{1}] * 6


def test_limits_hold_until_the_last_overlapping_call_ends():
    # The limit is raised from a thread that then ends, so that no thread owns OpenBLAS's limit.
    with ThreadPoolExecutor(1) as setter:
        limiter = setter.submit(threadpool_limits, {"blas": 2}).result()
    info_before = threadpool_info()
    limits = run_overlapping_calls(tasks.get_native_thread_limits)
    info_after = threadpool_info()
    with limiter:  # Exiting restores the limits from before the test.
        assert limits == {1}
        assert info_after == info_before


@pytest.mark.parametrize(
    "attributes",
    [
        {"internal_api": "openmp", "prefix": "vcomp"},
        {"internal_api": "openblas", "prefix": "openblas", "threading_layer": "openmp"},
    ],
    ids=["vcomp", "openblas"],
)
def test_process_wide_openmp_limit_on_windows_survives_overlapping_calls(attributes, monkeypatch):
    library = SimpleNamespace(num_threads=8, **attributes)
    library.set_num_threads = lambda limit: setattr(library, "num_threads", limit)
    controller = thread_limits.ThreadpoolController()
    mock_controller = SimpleNamespace(lib_controllers=[library], select=controller.select)
    monkeypatch.setattr(thread_limits, "_find_libraries", lambda module_count: mock_controller)
    monkeypatch.setattr(
        thread_limits, "sys", SimpleNamespace(platform="win32", modules=sys.modules)
    )
    assert run_overlapping_calls(lambda: library.num_threads) == 1
    assert library.num_threads == 8


def test_limit_raised_during_a_call_is_lowered_for_each_map():
    with threadpool_limits(3):
        with Executor(), threadpool_limits(2):
            assert parallel_map(tasks.get_native_thread_limits, None, [0], seconds=0) == [{1}]
        assert tasks.get_native_thread_limits() == {3}


def test_pool_workers_limit_accelerate_through_the_environment(worker_log):
    with Executor(n_jobs=2, backend="processes"):
        assert parallel_map(os.getenv, "VECLIB_MAXIMUM_THREADS", ["unset"], seconds=0) == ["1"]
    worker_log.assert_ran_on(backend="processes")
