"""The public functions are bit-identical on every backend, and tolerate faults."""

import json
import os
import shutil
import signal
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from pathlib import Path

import numpy as np
import pytest

import first_py
from first_py import datasets, first, shapley_effects, stability, total_sobol
from first_py._neighbors import planning, scorer
from tests.support.workers import record_tasks

requires_posix = pytest.mark.skipif(sys.platform == "win32", reason="uses POSIX signals")

DATA = datasets.friedman(4500, 12)
X = np.column_stack([DATA.X[:, :9], DATA.X[:, 9].round(1), (DATA.X[:, 10:] * [4, 900]).round()])
y = DATA.y + X[:, 10] % 2
GROUPS = np.arange(len(y)) // 3
# The default method scores subsets only for dependent inputs. Otherwise its indices need no map.
CORRELATED_X = X.copy()
CORRELATED_X[:, 1:5] += X[:, :1]

JOBS = {
    "published": partial(first, X, y, method="published", categorical=[10, 11]),
    "calibrated": partial(first, X, y, categorical=[10, 11]),
    "total": partial(total_sobol, CORRELATED_X[:1500], y[:1500], groups=GROUPS[:1500]),
    "shapley": partial(shapley_effects, X[:, :5], y, method="published", n_mc=1000),
    "default shapley": partial(shapley_effects, CORRELATED_X, y),
    "stability": partial(stability, X[:300], y[:300], n_subsamples=5, jitter=0.05),
}
# The label of the map that must reach a worker. Merely encoding the table there would not count.
JOB_LABELS = {
    "published": "scoring",
    "calibrated": "screening",
    "total": "scoring",
    "shapley": "scoring",
    "default shapley": "scoring",
    "stability": "subsamples",
}


@cache
def run_serial_job(job):
    return JOBS[job](n_jobs=1)


def call_before_each_task(callback, monkeypatch):
    """Make the published method call ``callback(task)`` in the worker that scores a task."""

    def run_task_after_callback(sample, task):
        callback(task)
        return run_task(sample, task)

    run_task = scorer.run_task
    monkeypatch.setattr(scorer, "run_task", run_task_after_callback)


@pytest.mark.parametrize("job", JOBS)
@pytest.mark.parametrize(
    ("backend", "n_jobs"),
    [("auto", 2), ("threads", 2), ("threads", 7), ("processes", 3), ("processes", 2), ("dask", -1)],
)
def test_results_are_bit_identical(backend, n_jobs, job, request):
    expected = run_serial_job(job)
    if backend == "dask":
        backend = request.getfixturevalue("dask_client")
        backend.wait_for_workers(2, timeout=60)
    # Requested only now, so that `expected` comes from the unpatched executor.
    worker_log = request.getfixturevalue("worker_log")
    assert JOBS[job](backend=backend, n_jobs=n_jobs) == expected
    worker_log.assert_ran_on(backend=backend, n_jobs=n_jobs, label=JOB_LABELS[job])


@pytest.mark.parametrize("n_jobs", [2, 7])
@pytest.mark.parametrize("rows", [{}, {"groups": GROUPS}, {"time": np.arange(len(y))}])
def test_search_of_correlated_columns_is_bit_identical_on_threads(n_jobs, rows, monkeypatch):
    near_copies = CORRELATED_X[:, :3] + 0.1 * DATA.X[::-1, :3]
    rough_y = y + 3 * np.sin(20 * DATA.X[:, 0] * DATA.X[:, 3])  # It needs a kNN smoother.
    job = partial(first, np.hstack([CORRELATED_X, near_copies]), rough_y, **rows)
    expected = job(n_jobs=1)
    monkeypatch.setattr("first_py._parallel.executor.MIN_THREAD_SECONDS", 1e-9)
    assert job(n_jobs=n_jobs, backend="threads") == expected


def test_only_steps_that_amortize_dispatch_run_on_the_cluster(dask_client, monkeypatch, tmp_path):
    worker_log = record_tasks(monkeypatch, tmp_path)
    job = partial(first, X[:500], y[:500], method="published")
    expected = job(n_jobs=1)
    worker_log.clear_records()
    assert job(backend=dask_client) == expected
    assert {record.process_id for record in worker_log.read_records("scoring")} == {os.getpid()}

    monkeypatch.setattr("first_py._parallel.backends.MIN_CLUSTER_SECONDS", 0)
    assert job(backend=dask_client) == expected
    worker_log.assert_ran_on(backend=dask_client, label="scoring")


def test_published_job_is_split_by_rows_and_by_candidates(monkeypatch, worker_log):
    def record_split(task, part_count):
        parts = divide(task, part_count)
        if len(parts) > 1:
            split_axes.add("rows" if parts[0].extensions == task.extensions else "candidates")
        return parts

    split_axes, divide = set(), planning.split_task
    monkeypatch.setattr(planning, "split_task", record_split)
    JOBS["published"](backend="threads", n_jobs=2)
    worker_log.assert_ran_on(backend="threads", label="scoring")
    assert split_axes == {"rows", "candidates"}


def test_repeated_calls_reuse_the_pool_and_leave_no_file(temp_directory, worker_log):
    for _ in range(3):
        JOBS["published"](backend="processes", n_jobs=2)
    pids = {record.process_id for record in worker_log.read_records("scoring")}
    assert 1 <= len(pids) <= 2
    assert os.getpid() not in pids
    assert not any(temp_directory.iterdir())


@pytest.mark.parametrize("backend_options", ["threads", "processes", "dask"], indirect=True)
def test_concurrent_calls_from_several_threads(backend_options, worker_log):
    jobs = ["published", "calibrated"]
    with ThreadPoolExecutor(len(jobs)) as callers:
        results = list(callers.map(lambda job: JOBS[job](**backend_options), jobs))
    for job in jobs:
        worker_log.assert_ran_on(**backend_options, label=JOB_LABELS[job])
    assert results == [run_serial_job(job) for job in jobs]


@requires_posix
@pytest.mark.parametrize("backend_options", ["processes", "dask"], indirect=True)
def test_killed_worker_does_not_change_the_result(
    backend_options, tmp_path, temp_directory, monkeypatch, worker_log
):
    def kill_worker_once(task):
        if len(task.base) == 2 and not marker.exists() and os.getpid() != caller_pid:
            marker.touch()
            os.kill(os.getpid(), signal.SIGKILL)

    expected = run_serial_job("published")
    marker, caller_pid = tmp_path / "killed", os.getpid()
    call_before_each_task(kill_worker_once, monkeypatch)
    assert JOBS["published"](**backend_options) == expected
    worker_log.assert_ran_on(**backend_options, label="scoring")
    assert marker.exists()
    assert not list(temp_directory.glob("first_py-*"))


@requires_posix
@pytest.mark.parametrize(("backend", "pool_size"), [("threads", 0), ("processes", 2)])
def test_ctrl_c_stops_only_the_interrupted_call(backend, pool_size, start_script, temp_directory):
    """Without cancellation, each task of the interrupted call would outlast the timeout."""
    script = start_script(f"""
        import json, os, signal, threading
        from concurrent.futures import ThreadPoolExecutor
        from pathlib import Path
        import numpy as np, psutil
        from first_py import first, total_sobol
        from first_py._neighbors import scorer
        from first_py._parallel import Executor, parallel_map
        import generic_tasks as tasks

        def run_logged_task(sample, task, run_task=scorer.run_task):
            Path(f"worker-{{os.getpid()}}-{{threading.get_ident()}}").touch()
            return run_task(sample, task)

        def interrupt_when_busy(processes):
            def get_cpu_seconds():
                return sum(process.cpu_times().user for process in processes)

            tasks.wait_until(lambda: tasks.count_files(Path(), "worker-*") == 2)
            start = get_cpu_seconds()
            tasks.wait_until(lambda: get_cpu_seconds() > start + 0.6)
            os.killpg(os.getpid(), signal.SIGINT)  # A terminal signals the whole group.

        def run_concurrent_map():
            with Executor(n_jobs=1, backend={backend!r}):
                return parallel_map(tasks.wait_at_barrier, Path(), [0], seconds=1)

        def list_pool_processes():
            children = psutil.Process().children()
            return {{child for child in children if "Loky" in str(child.cmdline())}}

        signal.signal(signal.SIGINT, signal.default_int_handler)
        X = np.random.default_rng(0).random((150_000, 30))
        y = np.sin(6 * X[:, 1])
        options = dict(method="published", backend={backend!r}, n_jobs=2)
        first(X[:500, :4], y[:500], method="published", n_jobs=1)  # Loads the kernels.
        concurrent_map = ThreadPoolExecutor(1).submit(run_concurrent_map)
        tasks.wait_until(Path("arrived-0").exists)
        other_pool = list_pool_processes()
        selected = first(X[:500, :4], y[:500], **options).selected
        pool = list_pool_processes() - other_pool
        scorer.run_task = run_logged_task
        threading.Thread(target=interrupt_when_busy, args=[pool or [psutil.Process()]]).start()
        try:
            total_sobol(X, y, **options)
        except KeyboardInterrupt:
            thread_names = [thread.name for thread in threading.enumerate()]
            print(json.dumps(dict(
                selected=selected,
                pool_size=len(pool),
                worker_count=tasks.count_files(Path(), "worker-*"),
                leaked_pids=[process.pid for process in list_pool_processes() - other_pool],
                leaked_threads=[name for name in thread_names if "first_py" in name],
            )))
        Path("arrived-1").touch()
        concurrent_map.result()
    """)
    stdout, stderr = script.communicate(timeout=60)
    assert stderr == ""
    assert json.loads(stdout) == {
        "selected": ["x1"],
        "pool_size": pool_size,
        "worker_count": 2,
        "leaked_pids": [],
        "leaked_threads": [],
    }
    assert not any(temp_directory.iterdir())


def test_read_only_install_runs_without_a_kernel_cache(start_script, tmp_path, monkeypatch):
    # A file at the path of each cache directory blocks even root, who ignores permissions.
    site_directory, blocking_file = tmp_path / "site", tmp_path / "blocked"
    package_directory = site_directory / "first_py"
    ignore = shutil.ignore_patterns("__pycache__")
    shutil.copytree(Path(first_py.__file__).parent, package_directory, ignore=ignore)
    blocking_file.touch()
    for directory in [path for path in site_directory.rglob("*") if path.is_dir()]:
        (directory / "__pycache__").touch()
    for name in "HOME", "XDG_CACHE_HOME", "LOCALAPPDATA", "NUMBA_CACHE_DIR":
        monkeypatch.setenv(name, str(blocking_file / "cache"))
    installed_paths = set(site_directory.rglob("*"))
    # No compiled code is cached, so the call has one column and the pool's tasks use no kernel.
    source = """
        import json, os
        from dataclasses import dataclass
        import numpy as np
        import first_py
        from first_py._parallel import Executor, parallel_map

        @dataclass
        class Scale:
            factor: int
            pid: int

        def multiply_scale(scale, task):
            return Scale(scale.factor * task, os.getpid())

        x = np.random.default_rng(0).random(100)
        selected = first_py.first(x[:, None], np.sin(6 * x), method="published").selected
        with Executor(n_jobs=1, backend="processes"):
            scales = parallel_map(multiply_scale, Scale(3, os.getpid()), [1, 2], seconds=1)
        assert all(type(scale) is Scale for scale in scales)
        results = [(scale.factor, scale.pid != os.getpid()) for scale in scales]
        print(json.dumps([selected, first_py.__path__[0], results]))
    """
    stdout, stderr = start_script(source, package_root=site_directory).communicate(timeout=120)
    assert json.loads(stdout) == [["x0"], str(package_directory), [[3, True], [6, True]]]
    [notice] = stderr.splitlines()
    assert "compiling" in notice
    assert set(site_directory.rglob("*")) == installed_paths
    assert not list(tmp_path.rglob("*.nbi"))


@pytest.mark.parametrize("active_count", [1, 2])
@pytest.mark.parametrize("n_jobs", [2, 5])
def test_single_column_subsets_are_not_counted_once_per_worker(active_count, n_jobs, worker_log):
    """A single column is scored by sorting all rows, so its task must not be split by rows."""
    rng = np.random.default_rng(0)
    X = rng.random((5000, 3))
    y = X[:, :active_count].sum(axis=1) + 0.2 * rng.normal(size=5000)
    job = partial(first, X, y, method="published")
    assert job(n_jobs=n_jobs, backend="threads") == job(n_jobs=1)
    worker_log.assert_ran_on(backend="threads", label="scoring")


@pytest.mark.parametrize("backend_options", ["threads", "processes", "dask"], indirect=True)
def test_column_blocks_of_a_wide_table_are_screened_on_workers(backend_options, worker_log):
    wide_X = np.random.default_rng(0).random((400, 1600))
    job = partial(first, wide_X, 4 * wide_X[:, 7] * wide_X[:, 1590] + y[:400] / 50)
    expected = job(n_jobs=1)
    assert sorted(expected.selected) == ["x1590", "x7"]
    assert job(**backend_options) == expected
    worker_log.assert_ran_on(**backend_options, label="screening")
