"""The process pool: reuse, clean-up and faults."""

import errno
import os
import shutil
import sys
from types import SimpleNamespace

import generic_tasks as tasks
import numpy as np
import psutil
import pytest
from joblib.executor import get_memmapping_executor

from first_py._parallel import Executor, count_workers, parallel_map

POOL_OPTIONS = {"n_jobs": 2, "backend": "processes"}

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="uses POSIX signals")


def map_to_pids(barrier_directory):
    """Run two concurrent tasks on the active executor, and return the ids of both processes."""
    barrier_directory.mkdir()
    pids = set(dict(parallel_map(tasks.wait_at_barrier, barrier_directory, range(2), seconds=1)))
    assert len(pids - {os.getpid()}) == 2
    return pids


def get_pool_pids(barrier_directory):
    with Executor(**POOL_OPTIONS):
        return map_to_pids(barrier_directory)


def is_alive(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def test_pool_is_reused_and_separate_from_joblibs(tmp_path):
    joblib_pool = get_memmapping_executor(1)
    joblib_pid = joblib_pool.submit(os.getpid).result()
    pids = get_pool_pids(tmp_path / "first")
    assert get_pool_pids(tmp_path / "second") == pids
    assert get_memmapping_executor(1) is joblib_pool
    assert joblib_pool.submit(os.getpid).result() == joblib_pid
    assert joblib_pid not in pids


def test_new_shared_object_keeps_the_pool_and_deletes_the_previous_file(tmp_path, temp_directory):
    with Executor(**POOL_OPTIONS):
        pids = map_to_pids(tmp_path / "first")
        [first_directory] = temp_directory.iterdir()
        assert map_to_pids(tmp_path / "second") == pids
        [second_directory] = temp_directory.iterdir()
    assert second_directory != first_directory
    assert not any(temp_directory.iterdir())


def test_ctrl_c_between_maps_terminates_the_pool(tmp_path, temp_directory):
    with pytest.raises(KeyboardInterrupt), Executor(**POOL_OPTIONS):  # noqa: PT012
        pids = map_to_pids(tmp_path / "barrier")
        raise KeyboardInterrupt
    assert not any(map(is_alive, pids))
    assert not any(temp_directory.iterdir())


@pytest.mark.skipif(sys.platform != "linux", reason="reads a process's memory maps")
def test_large_array_is_mapped_without_restarts_and_then_unmapped(temp_directory, tmp_path):
    def has_mapped_payload(pid):
        regions = psutil.Process(pid).memory_maps()
        return any(str(temp_directory) in region.path for region in regions)

    pids = get_pool_pids(tmp_path / "barrier")
    # loky checks for leaks of over 300 MB, at most once a second.
    shared = tasks.SharedArray(np.ones(45_000_000, np.int64))
    with Executor(**POOL_OPTIONS):
        results = parallel_map(tasks.sum_after_delay, shared, [1.1, 1.1, 0, 0], seconds=1)
        assert dict(results) == dict.fromkeys(pids, 45_000_000)
        assert all(map(has_mapped_payload, pids))
    assert not any(temp_directory.iterdir())
    tasks.wait_until(lambda: not any(map(has_mapped_payload, pids)))


def test_task_that_always_kills_its_worker_raises_runtime_error(
    temp_directory, monkeypatch, worker_log
):
    monkeypatch.setattr("first_py._parallel.processes.MAX_ATTEMPTS", 2)
    with pytest.raises(RuntimeError, match="n_jobs=2"), Executor(**POOL_OPTIONS):
        parallel_map(tasks.kill_worker, None, [0], seconds=1)
    assert len({record.process_id for record in worker_log.read_records()}) == 2
    assert not any(temp_directory.iterdir())


def test_full_disk_raises_os_error_and_auto_falls_back_to_threads(
    temp_directory, monkeypatch, worker_log
):
    def report_full_disk(path):
        checked_paths.append(path)
        return SimpleNamespace(free=1000)

    checked_paths = []
    monkeypatch.setattr(shutil, "disk_usage", report_full_disk)
    shared = tasks.make_shared_array()
    with Executor(**POOL_OPTIONS), pytest.raises(OSError, match=r"4\.8 MB.*TMPDIR") as error_info:
        parallel_map(tasks.compute_dot_product, shared, range(2), seconds=1)
    assert error_info.value.errno == errno.ENOSPC

    checked_paths.clear()
    with Executor(n_jobs=2):
        for _ in range(2):
            assert parallel_map(tasks.echo_task, shared, range(2), seconds=1000) == [0, 1]
        assert count_workers(1000) == 2
    assert len(checked_paths) == 1  # The second map does not try the pool again.
    worker_log.assert_ran_on(backend="threads")
    assert not any(temp_directory.iterdir())


def test_partial_write_leaves_no_file(start_script, temp_directory):
    script = start_script("""
        import resource
        from first_py._parallel import Executor, parallel_map
        import generic_tasks as tasks

        resource.setrlimit(resource.RLIMIT_FSIZE, (10**6, 10**6))
        with Executor(backend="processes"):
            parallel_map(tasks.compute_dot_product, tasks.make_shared_array(), range(2), seconds=1)
    """)
    _, stderr = script.communicate(timeout=60)
    last_line = stderr.splitlines()[-1]
    assert last_line.startswith("OSError")
    assert "4.8 MB" in last_line
    assert not any(temp_directory.iterdir())


def test_failure_with_queued_batches_terminates_the_pool_silently(start_script):
    script = start_script("""
        import os
        from first_py._parallel import Executor, parallel_map

        def fail_first_task(shared, task):
            if task == 0:
                raise LookupError(os.getpid())

        for _ in range(2):
            try:
                with Executor(n_jobs=2, backend="processes"):
                    parallel_map(fail_first_task, None, range(128), seconds=100)
            except LookupError as error:
                print(*error.args)
    """)
    stdout, stderr = script.communicate(timeout=60)
    assert stderr == ""
    assert len(set(map(int, stdout.split())) - {script.pid}) == 2


def test_ctrl_c_during_pool_start_leaves_no_worker(start_script, temp_directory):
    script = start_script("""
        import signal, threading, time
        from multiprocessing import active_children
        from first_py._parallel import Executor, parallel_map

        def start_after_interrupt(thread, start=threading.Thread.start):
            if thread.name == "ExecutorManagerThread":
                print(len(active_children()))
                signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
            start(thread)

        signal.signal(signal.SIGINT, signal.default_int_handler)
        threading.Thread.start = start_after_interrupt
        try:
            with Executor(n_jobs=2, backend="processes"):
                parallel_map(lambda shared, task: time.sleep(100), None, range(2), seconds=1)
        except KeyboardInterrupt:
            print(len(active_children()))
    """)
    stdout, stderr = script.communicate(timeout=60)
    assert stderr == ""
    assert list(map(int, stdout.split())) == [2, 0]  # Workers at the interrupt, and after it.
    assert not any(temp_directory.iterdir())


@pytest.mark.parametrize("function_name", ["run_until_cancelled", "run_with_constant_parent_pid"])
def test_killing_the_parent_leaves_no_worker_or_file(
    function_name, start_script, tmp_path, temp_directory
):
    script = start_script(f"""
        from pathlib import Path
        from first_py._parallel import Executor, parallel_map
        import generic_tasks as tasks

        with Executor(n_jobs=2, backend="processes"):
            parallel_map(tasks.{function_name}, Path(), range(2), seconds=1)
    """)
    tasks.wait_until(lambda: tasks.count_files(tmp_path, "started-*") == 2)
    pids = {int(path.name.split("-")[1]) for path in tmp_path.glob("started-*")}
    assert len(pids - {script.pid}) == 2
    assert any(temp_directory.iterdir())
    script.kill()
    tasks.wait_until(
        lambda: not any(map(is_alive, pids)) and not any(temp_directory.iterdir()), timeout=20
    )
