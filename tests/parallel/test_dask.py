"""The Dask backend: faults, adaptive scaling and clean-up."""

import gc
import os
import signal
import sys
import threading

import dask
import dask.dataframe as dd
import generic_tasks as tasks
import numpy as np
import psutil
import pytest
from distributed import Client, LocalCluster

from first_py import first
from first_py._parallel import Executor, parallel_map
from first_py._parallel.dask_frames import fold_partitions
from first_py.options import Options
from tests.support.workers import DASK_FRAME_LABEL

requires_posix = pytest.mark.skipif(sys.platform == "win32", reason="uses POSIX signals")
pytestmark = pytest.mark.filterwarnings("ignore:Port 8787 is already in use")
LOOPBACK_OPTIONS = {
    "threads_per_worker": 1,
    "host": "127.0.0.1",
    "protocol": "tcp://",
    "dashboard_address": None,
}


@pytest.fixture
def client(dask_client):
    """The session's cluster, with two workers and no data both before and after the test."""

    def is_idle():
        keys_by_worker = dask_client.has_what()
        return len(keys_by_worker) == 2 and not any(keys_by_worker.values())

    tasks.wait_until(is_idle)
    # A test run in the background starts with SIGINT ignored.
    previous_handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield dask_client
    signal.signal(signal.SIGINT, previous_handler)
    tasks.wait_until(is_idle)


def test_cluster_listens_on_loopback_only(client):
    pids = [os.getpid(), *client.run(os.getpid).values()]
    sockets = [socket for pid in pids for socket in psutil.Process(pid).net_connections("tcp")]
    assert {socket.laddr.ip for socket in sockets if socket.status == "LISTEN"} == {"127.0.0.1"}


def test_idle_workers_keep_their_replica(client, worker_log):
    def count_replicas(key):
        return len(client.who_has().get(key, ()))

    with Executor(backend=client):
        parallel_map(tasks.compute_dot_product, tasks.make_shared_array(), range(2), seconds=1)
        [payload_key] = [key for key in client.who_has() if key.startswith("list")]
        # Once the memory manager has dropped a replica of other data, it has considered ours too.
        control = client.scatter(1, broadcast=True)
        tasks.wait_until(lambda: client.amm.run_once() or count_replicas(control.key) == 1)
        control.release()
        assert count_replicas(payload_key) == 2
    worker_log.assert_ran_on(backend=client)


def test_workers_release_the_shared_object_after_the_call(client, worker_log):
    def count_shared_arrays():
        gc.collect()
        return sum(type(value).__name__ == "SharedArray" for value in gc.get_objects())

    with Executor(backend=client):
        parallel_map(tasks.compute_dot_product, tasks.make_shared_array(), range(8), seconds=1)
        assert any(client.run(count_shared_arrays).values())
    tasks.wait_until(lambda: not any(client.run(count_shared_arrays).values()))
    worker_log.assert_ran_on(backend=client)


@pytest.mark.filterwarnings("error:Sending large graph")
def test_large_shared_object_is_sent_without_a_warning(client, worker_log):
    shared = tasks.SharedArray(np.ones(2_000_000, np.int64))
    with Executor(backend=client):
        [(_, total)] = parallel_map(tasks.sum_after_delay, shared, [0], seconds=1)
    assert total == 2_000_000
    worker_log.assert_ran_on(backend=client)


def test_adaptive_cluster_scales_up_from_zero_workers(tmp_path):
    with (
        LocalCluster(n_workers=0, **LOOPBACK_OPTIONS) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        cluster.adapt(maximum=3, interval="100ms", target_duration="100ms")
        with Executor(backend=client):
            pids = parallel_map(tasks.wait_for_three_processes, tmp_path, range(12), seconds=100)
    assert len(set(pids)) == 3
    assert os.getpid() not in pids


@requires_posix
def test_task_that_always_kills_its_worker_raises_runtime_error(worker_log):
    frame = dd.from_map(tasks.kill_worker, [0], [0], meta={"x": float, "y": float})
    with (
        dask.config.set({"distributed.scheduler.allowed-failures": 0}),
        LocalCluster(n_workers=1, **LOOPBACK_OPTIONS) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        [address] = client.nthreads()
        with Executor(backend=client), pytest.raises(RuntimeError, match="out of memory"):
            parallel_map(tasks.kill_worker, None, [0], seconds=1)
        assert [record.dask_address for record in worker_log.read_records()] == [address]
        with pytest.raises(RuntimeError, match="out of memory"):
            first(frame, "y", backend=client)


@requires_posix
def test_shared_object_is_resent_when_every_worker_is_killed(client, tmp_path):
    def kill_all_workers():
        tasks.wait_until((tmp_path / "arrived-0").exists)
        for pid in original_pids:
            os.kill(pid, signal.SIGKILL)
        (tmp_path / "arrived-1").touch()

    original_pids = set(client.run(os.getpid).values())
    killer = threading.Thread(target=kill_all_workers)
    killer.start()
    with Executor(backend=client):
        [(pid, _)] = parallel_map(tasks.wait_at_barrier, tmp_path, [0], seconds=1)
    killer.join()
    assert pid in set(client.run(os.getpid).values()) - original_pids


@requires_posix
def test_ctrl_c_cancels_the_tasks_and_leaves_the_client_usable(client, tmp_path, worker_log):
    def interrupt_main_thread():
        tasks.wait_until(lambda: tasks.count_files(tmp_path, "started-*") == 2)
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    threading.Thread(target=interrupt_main_thread).start()
    with pytest.raises(KeyboardInterrupt), Executor(backend=client):
        parallel_map(tasks.run_until_cancelled, tmp_path, range(6), seconds=1)
    tasks.wait_until(lambda: tasks.count_files(tmp_path, "stopped-*") >= 2, timeout=20)
    worker_log.assert_ran_on(backend=client)
    assert client.submit(abs, -1).result() == 1


def test_ctrl_c_during_replication_leaves_no_data_on_the_cluster(client, monkeypatch):
    def interrupt_gather(futures):
        tasks.wait_until(lambda: any(client.who_has().values()))  # A worker holds the payload.
        raise KeyboardInterrupt

    monkeypatch.setattr(client, "gather", interrupt_gather)
    with pytest.raises(KeyboardInterrupt) as exception_info, Executor(backend=client):
        parallel_map(tasks.echo_task, None, [1], seconds=1)
    tasks.wait_until(lambda: not client.who_has(), timeout=10)
    assert exception_info.traceback  # It references the futures, as a notebook's last one would.


def test_worker_without_the_package_raises_import_error(client):
    def hide_package(dask_worker):
        names = [name for name in sys.modules if name.startswith("first_py")]
        dask_worker.hidden_modules = {name: sys.modules.pop(name) for name in names}
        sys.modules["first_py"] = None

    def restore_package(dask_worker):
        del sys.modules["first_py"]
        sys.modules.update(dask_worker.hidden_modules)

    pids = client.run(os.getpid)
    worker_pattern = f"worker at ({'|'.join(pids)}) .*every worker"
    client.run(hide_package)
    try:
        with Executor(backend=client), pytest.raises(ImportError, match=worker_pattern):
            parallel_map(tasks.echo_task, tasks.make_shared_array(), [1], seconds=1)
        with pytest.raises(ImportError, match=worker_pattern):
            first(dd.from_dict({"x": range(9), "y": range(9)}, npartitions=2), "y", backend=client)
    finally:
        client.run(restore_package)
    assert client.run(os.getpid) == pids


def test_closed_client_is_rejected(client):
    closed_client = Client(client.scheduler.address, set_as_default=False)
    closed_client.close()
    with pytest.raises(ValueError, match="must be open"):
        Executor(backend=closed_client)


def test_dask_worker_rejects_the_process_backend_and_auto_avoids_it(client):
    def list_task_pids(backend):
        with Executor(n_jobs=2, backend=backend):
            return set(dict(parallel_map(tasks.get_worker_id, None, [1, 2], seconds=1000)))

    [pid] = client.submit(list_task_pids, "auto").result()
    assert pid in client.run(os.getpid).values()
    future = client.submit(list_task_pids, "processes")
    with pytest.raises(ValueError, match="inside a Dask"):
        future.result()
    future.release()


def test_frame_pass_uses_the_client_of_the_active_executor(client, worker_log):
    frame = dd.from_dict({"x": range(40)}, npartitions=40)  # Two levels of merges.
    with Executor(backend=client):
        indices = fold_partitions(
            frame,
            Options(backend="threads"),
            lambda partition, index: [index],
            lambda parts: [index for part in parts for index in part],
            may_fuse_partitions=False,
        )
    assert indices == list(range(40))
    worker_log.assert_ran_on(backend=client, label=DASK_FRAME_LABEL)


def test_frame_pass_uses_the_thread_count_of_the_active_executor(tmp_path):
    frame = dd.from_dict({"x": range(2)}, npartitions=2)
    with Executor(n_jobs=2):
        worker_ids = fold_partitions(
            frame,
            Options(n_jobs=1),
            lambda partition, index: tasks.wait_at_barrier(tmp_path, index),
            set,
            may_fuse_partitions=False,
        )
    assert len(worker_ids) == 2
