"""The contract of `parallel_map` on every backend, and where the executor runs each map."""

import json
import os
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import generic_tasks as tasks
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from threadpoolctl import threadpool_limits

from first_py._parallel import (
    LOCAL_ONLY,
    Executor,
    check_cancelled,
    count_workers,
    map_slices,
    parallel_map,
)
from first_py._parallel.executor import get_active_executor

on_parallel_backends = pytest.mark.parametrize(
    "backend_options", ["threads", "processes", "dask"], indirect=True
)
on_remote_backends = pytest.mark.parametrize(
    "backend_options", ["processes", "dask"], indirect=True
)
on_threads = pytest.mark.parametrize("backend_options", ["threads"], indirect=True)


def list_helper_threads():
    return [thread for thread in threading.enumerate() if thread.name.startswith("first_py")]


def test_results_are_ordered_and_bit_identical(backend_options, worker_log):
    shared = tasks.make_shared_array()
    with threadpool_limits(1):
        expected = [tasks.compute_dot_product(shared, row) for row in range(12)]
    with threadpool_limits(2), Executor(**backend_options):
        assert parallel_map(tasks.compute_dot_product, shared, range(12), seconds=0.01) == expected
    worker_log.assert_ran_on(**backend_options)


def test_arbitrary_tasks_round_trip(backend_options, worker_log):
    # Dask would interpret a tuple that starts with a function as a call.
    task_lists = st.lists(st.none() | st.text() | st.tuples(st.just(len), st.text()))

    @settings(max_examples=15, deadline=None, derandomize=True)
    @given(task_lists, st.floats(0, 1e300))
    def check_round_trip(values, seconds):
        assert parallel_map(tasks.echo_task, None, iter(values), seconds=seconds) == values

    with Executor(**backend_options):
        check_round_trip()
        large_values = [bytes([byte]) * 200_000 for byte in range(5)]
        assert parallel_map(tasks.echo_task, None, large_values, seconds=1) == large_values
    worker_log.assert_ran_on(**backend_options)


@on_parallel_backends
def test_explicit_backend_runs_a_short_map_concurrently(backend_options, tmp_path):
    with Executor(**backend_options):
        assert count_workers(0.1) == 2
        worker_ids = parallel_map(tasks.wait_at_barrier, tmp_path, range(2), seconds=0.1)
    assert len(set(worker_ids)) == 2
    assert (os.getpid() in dict(worker_ids)) == (backend_options["backend"] == "threads")


@on_parallel_backends
def test_tiny_map_runs_inline_except_with_the_process_backend(backend_options):
    is_pool = backend_options["backend"] == "processes"
    with Executor(**backend_options):
        assert count_workers(0) == (2 if is_pool else 1)
        worker_ids = parallel_map(tasks.get_worker_id, None, range(4), seconds=0)
    if is_pool:
        assert os.getpid() not in dict(worker_ids)
    else:
        assert set(worker_ids) == {tasks.get_worker_id()}


@on_remote_backends
@pytest.mark.parametrize("min_remote_seconds", [2, LOCAL_ONLY])
def test_map_below_min_remote_seconds_runs_on_threads(
    backend_options, min_remote_seconds, tmp_path
):
    with Executor(**backend_options):
        worker_ids = parallel_map(
            tasks.wait_at_barrier,
            tmp_path,
            range(2),
            seconds=1,
            min_remote_seconds=min_remote_seconds,
        )
    assert len(set(worker_ids)) == 2
    assert set(dict(worker_ids)) == {os.getpid()}


def test_max_threads_limits_the_thread_count(tmp_path):
    with Executor(n_jobs=8, backend="threads"):
        worker_ids = parallel_map(
            tasks.wait_at_barrier, tmp_path, range(8), seconds=1, max_threads=2
        )
        assert len(list_helper_threads()) == 1
    assert len(set(worker_ids)) == 2


@on_parallel_backends
def test_task_exception_propagates_and_cancels_other_tasks(backend_options, tmp_path, worker_log):
    with Executor(**backend_options) as executor:
        with pytest.raises(tasks.TaskError, match="deliberate"):
            parallel_map(tasks.run_until_cancelled, tmp_path, ["fail", "other"], seconds=1)
        worker_log.assert_ran_on(**backend_options)
        assert get_active_executor() is executor
        assert len(set(parallel_map(tasks.wait_at_barrier, tmp_path, range(2), seconds=1))) == 2
    assert not (tmp_path / "timed-out").exists()


def test_inline_exception_propagates_and_resets_the_thread_state():
    with pytest.raises(IndexError), Executor(n_jobs=1):
        parallel_map(tasks.compute_dot_product, tasks.make_shared_array(), [0, 99], seconds=1)
    check_cancelled()
    assert get_active_executor() is None


@on_threads
@pytest.mark.parametrize("function", [tasks.run_in_nested_map, tasks.run_in_nested_executor])
def test_nested_map_is_cancelled_with_the_outer_map(
    function, backend_options, tmp_path, worker_log
):
    with Executor(**backend_options), pytest.raises(tasks.TaskError):
        parallel_map(function, tmp_path, ["fail", "other"], seconds=1)
    worker_log.assert_ran_on(**backend_options)
    assert (tmp_path / "stopped-other").exists()
    assert not (tmp_path / "timed-out").exists()


def test_nested_map_runs_inline(backend_options, worker_log):
    def is_nested_map_inline(shared, task):
        worker_ids = parallel_map(tasks.get_worker_id, None, range(4), seconds=1000)
        return count_workers(1000) == 1 and set(worker_ids) == {tasks.get_worker_id()}

    with Executor(**backend_options):
        assert parallel_map(is_nested_map_inline, None, range(2), seconds=1) == [True, True]
    worker_log.assert_ran_on(**backend_options)


def test_single_local_task_leaves_the_threads_to_its_nested_map(tmp_path):
    def run_nested_map(directory, task):
        return parallel_map(tasks.wait_at_barrier, directory, range(2), seconds=1)

    with Executor(n_jobs=2, backend="threads"):
        [worker_ids] = parallel_map(
            run_nested_map, tmp_path, [0], seconds=1, min_remote_seconds=LOCAL_ONLY
        )
    assert len(set(worker_ids)) == 2


def test_map_without_an_executor_runs_inline():
    assert count_workers(1000) == 1
    assert parallel_map(tasks.get_worker_id, None, [0], seconds=1000) == [tasks.get_worker_id()]


def test_executor_serves_only_its_thread_and_restores_the_enclosing_executor():
    with Executor() as outer, ThreadPoolExecutor(1) as other_thread:
        assert other_thread.submit(get_active_executor).result() is None
        with Executor() as inner:
            assert get_active_executor() is inner
        assert get_active_executor() is outer
    assert get_active_executor() is None


@on_parallel_backends
def test_executor_can_be_entered_again(backend_options, worker_log):
    executor = Executor(**backend_options)
    for _ in range(2):
        worker_log.clear_records()
        with executor:
            assert parallel_map(tasks.echo_task, None, range(2), seconds=1) == [0, 1]
        worker_log.assert_ran_on(**backend_options)
        assert list_helper_threads() == []


@on_remote_backends
def test_shared_object_is_pickled_once_and_unpickled_once_per_worker(
    backend_options, tmp_path, worker_log
):
    def warm_up():
        files_at_warm_up.append(list(tmp_path.iterdir()))

    files_at_warm_up, worker_ids = [], []
    shared = tasks.PickleCounter(tmp_path)
    with Executor(warm_up=warm_up, **backend_options):
        for _ in range(4):
            worker_ids += parallel_map(tasks.get_worker_id, shared, range(8), seconds=1)
    worker_log.assert_ran_on(**backend_options)
    assert files_at_warm_up == [[]]
    assert tasks.count_files(tmp_path, "pickled-*") == 1
    loading_pids = [int(path.name.split("-")[1]) for path in tmp_path.glob("unpickled-*")]
    assert set(loading_pids) == set(dict(worker_ids))
    # Dask may move a batch, and with it the other worker's copy of such a small object.
    max_load_count = 1 if backend_options["backend"] == "processes" else 2
    assert max(map(loading_pids.count, loading_pids)) <= max_load_count


@on_remote_backends
def test_new_shared_object_replaces_the_previous_one(backend_options, worker_log):
    warm_up_calls, references = [], []
    with Executor(warm_up=lambda: warm_up_calls.append(1), **backend_options):
        for size in 3, 5, 7:
            shared = tasks.SharedArray(np.ones(size))
            references.append(weakref.ref(shared))
            results = parallel_map(tasks.sum_after_delay, shared, [0] * 4, seconds=1)
            assert [total for _, total in results] == [size] * 4
        assert [reference() for reference in references[:2]] == [None, None]
    worker_log.assert_ran_on(**backend_options)
    assert len(warm_up_calls) == 1


@on_remote_backends
def test_unpicklable_shared_object_leaves_the_executor_usable(backend_options, worker_log):
    with Executor(**backend_options):
        with pytest.raises(TypeError, match="pickle"):
            parallel_map(tasks.echo_task, threading.Lock(), range(2), seconds=1)
        assert parallel_map(tasks.echo_task, None, range(2), seconds=1) == [0, 1]
    worker_log.assert_ran_on(**backend_options)


@on_remote_backends
def test_workers_receive_aligned_read_only_ndarrays(backend_options, tmp_path, worker_log):
    grid = np.arange(12.0).reshape(3, 4)
    np.save(tmp_path / "grid.npy", grid)
    mapped = np.load(tmp_path / "grid.npy", mmap_mode="r")
    arrays = [np.ones(3, bool), grid, grid.T, grid[:, ::2], mapped, np.empty((0, 2)), np.array(1.5)]
    with Executor(**backend_options):
        descriptions = parallel_map(tasks.describe_array, arrays, range(len(arrays)), seconds=1)
    worker_log.assert_ran_on(**backend_options)
    assert descriptions == [(np.ndarray, False, True, array.tolist()) for array in arrays]


@pytest.mark.parametrize(
    ("n_jobs", "seconds", "holds_gil", "expected"),
    [
        (2, 0.0001, False, "inline"),
        (2, 0.01, False, "threads"),
        (2, 20, False, "threads"),
        (2, 1000, False, "processes"),
        (2, 0.5, True, "inline"),
        (2, 20, True, "processes"),
        (1, 1000, True, "inline"),
    ],
)
def test_auto_backend_chooses_by_duration(
    n_jobs, seconds, holds_gil, expected, temp_directory, tmp_path
):
    function = tasks.get_worker_id if expected == "inline" else tasks.wait_at_barrier
    is_pool = expected == "processes"
    warm_up_calls = []
    with Executor(n_jobs=n_jobs, warm_up=lambda: warm_up_calls.append(1)):
        if not holds_gil:
            assert count_workers(seconds) == (1 if expected == "inline" else 2)
        worker_ids = parallel_map(
            function, tmp_path, range(4), seconds=seconds, holds_gil=holds_gil
        )
        assert any(temp_directory.iterdir()) == bool(warm_up_calls) == is_pool
        assert bool(list_helper_threads()) == (expected == "threads")
    assert (os.getpid() not in dict(worker_ids)) == is_pool
    if expected == "inline":
        assert set(worker_ids) == {tasks.get_worker_id()}
    else:
        assert len(set(worker_ids)) == 2


def test_tasks_that_hold_the_gil_stay_on_the_calling_thread():
    with Executor(n_jobs=2, backend="threads"):
        worker_ids = parallel_map(tasks.get_worker_id, None, range(50), seconds=9, holds_gil=True)
        assert list_helper_threads() == []
    assert set(worker_ids) == {tasks.get_worker_id()}


@pytest.mark.parametrize(
    ("backend", "error"), [("dask", ValueError), (None, TypeError), (np.ones(2), TypeError)]
)
def test_unknown_backend_is_rejected(backend, error):
    with pytest.raises(error, match=r'"threads", "processes" or a dask\.distributed\.Client'):
        Executor(backend=backend)


def test_tiny_map_triggers_no_lazy_import(start_script):
    script = start_script("""
        import json, operator, pickle, sys
        import cloudpickle
        from first_py._parallel import Executor, parallel_map

        modules_before = set(sys.modules)
        with Executor():
            results = parallel_map(operator.mul, 2, [3, 4], seconds=1e-5)
        # Pickling by value copies the globals that a function uses.
        pickle.loads(cloudpickle.dumps(lambda: (Executor, parallel_map)))
        slow_modules = {"distributed", "joblib", "tqdm"} & modules_before
        new_modules = set(sys.modules) - modules_before
        print(json.dumps([results, sorted(slow_modules), sorted(new_modules)]))
    """)
    stdout, stderr = script.communicate(timeout=60)
    assert stderr == ""
    assert json.loads(stdout) == [[6, 8], [], []]


@pytest.mark.parametrize("backend", ["threads", "processes", "dask"])
def test_worker_log_detects_a_serial_run(backend, worker_log, request):
    if backend == "dask":
        backend = request.getfixturevalue("dask_client")
    with Executor(n_jobs=1):
        parallel_map(tasks.echo_task, None, range(4), seconds=1)
    with pytest.raises(AssertionError, match="No task ran"):
        worker_log.assert_ran_on(backend=backend, n_jobs=2)


@given(st.integers(1, 200), st.integers(1, 16), st.integers(1, 7))
def test_slices_cover_every_item_once_and_start_at_multiples_of_step(length, step, n_jobs):
    parts = []
    with Executor(n_jobs=n_jobs, backend="threads", progress=False):
        map_slices(parts.append, length, seconds=1, step=step)
    assert sorted(index for part in parts for index in range(length)[part]) == list(range(length))
    assert all(part.start % step == 0 for part in parts)
    assert min(n_jobs, 2, -(-length // step)) <= len(parts) <= n_jobs
