"""Resolving `n_jobs`, and avoiding oversubscription inside workers."""

import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import dask
import generic_tasks as tasks
import joblib
import numpy as np
import pytest

from first_py._parallel import Executor, parallel_map, resolve_worker_count


@pytest.fixture
def eight_cpus(monkeypatch):
    monkeypatch.setattr(joblib, "cpu_count", lambda: 8)


@pytest.mark.usefixtures("eight_cpus")
@pytest.mark.parametrize(
    ("n_jobs", "expected"), [(-1, 8), (-2, 7), (-99, 1), (None, 1), (20, 20), (np.int8(3), 3)]
)
def test_n_jobs_resolves_to_a_positive_int(n_jobs, expected):
    assert resolve_worker_count(n_jobs) == expected
    assert type(resolve_worker_count(n_jobs)) is int


@pytest.mark.parametrize(
    ("n_jobs", "error"), [(0, ValueError), (2.0, TypeError), ("2", TypeError), (True, TypeError)]
)
def test_invalid_n_jobs_is_rejected(n_jobs, error):
    with pytest.raises(error, match="n_jobs"):
        resolve_worker_count(n_jobs)
    with pytest.raises(error, match="n_jobs"):
        Executor(n_jobs=n_jobs)


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="needs CPU affinity")
def test_cpu_affinity_is_respected():
    allowed_cpus = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(allowed_cpus)})
    try:
        assert resolve_worker_count(-1) == 1
    finally:
        os.sched_setaffinity(0, allowed_cpus)


@pytest.mark.usefixtures("eight_cpus")
def test_parallel_map_tasks_get_one_core(backend_options, worker_log):
    with Executor(**backend_options):
        counts = parallel_map(tasks.resolve_nested_worker_count, None, [-1, -2, 3], seconds=1)
    worker_log.assert_ran_on(**backend_options)
    assert counts == [1, 1, 3]
    assert resolve_worker_count(-1) == 8


def assert_worker_gets_one_core(inspection):
    worker_id, is_detected, worker_count = inspection
    assert worker_id != tasks.get_worker_id()
    assert is_detected
    assert worker_count == 1


@pytest.mark.parametrize("backend", ["loky", "threading"])
def test_joblib_tasks_get_one_core(backend):
    calls = [joblib.delayed(tasks.inspect_worker)()] * 2
    for inspection in joblib.Parallel(2, backend=backend)(calls):
        assert_worker_gets_one_core(inspection)


def test_distributed_tasks_get_one_core(dask_client):
    inspection = dask_client.submit(tasks.inspect_worker, pure=False).result()
    assert_worker_gets_one_core(inspection)
    (pid, _), *_ = inspection
    assert pid in dask_client.run(os.getpid).values()


@pytest.mark.parametrize("num_workers", [None, 3], ids=["default pool", "sized pool"])
def test_dask_threaded_scheduler_tasks_get_one_core(num_workers):
    calls = [dask.delayed(tasks.inspect_worker)() for _ in range(6)]
    for inspection in dask.compute(*calls, scheduler="threads", num_workers=num_workers):
        assert_worker_gets_one_core(inspection)


@pytest.mark.parametrize("start_method", sorted({"spawn", multiprocessing.get_start_method()}))
def test_process_pool_executor_tasks_get_one_core(start_method):
    with ProcessPoolExecutor(1, multiprocessing.get_context(start_method)) as pool:
        assert_worker_gets_one_core(pool.submit(tasks.inspect_worker).result())


def test_multiprocessing_pool_tasks_get_one_core():
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        assert_worker_gets_one_core(pool.apply(tasks.inspect_worker))


def test_single_child_process_is_not_a_worker():
    context = multiprocessing.get_context("spawn")
    queue = context.Queue()
    process = context.Process(target=tasks.put_inspection, args=[queue])
    process.start()
    (pid, _), is_detected, _ = queue.get(timeout=60)
    process.join()
    assert pid == process.pid
    assert not is_detected


@pytest.mark.usefixtures("eight_cpus")
def test_serial_loops_and_unrelated_threads_keep_every_core():
    dask.delayed(abs)(1).compute(scheduler="threads")  # Creates Dask's default pool.
    assert joblib.Parallel(1)([joblib.delayed(resolve_worker_count)(-1)]) == [8]
    assert dask.delayed(resolve_worker_count)(-1).compute(scheduler="synchronous") == 8
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(resolve_worker_count, -1).result() == 8
