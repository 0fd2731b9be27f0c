"""Maps in a loky process pool.

A call has exclusive use of its pool, so terminating it affects no other call. Afterwards the pool
is cached for the next call.
"""

import multiprocessing
import os
import pickle
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from joblib.externals.loky import ProcessPoolExecutor
from joblib.externals.loky.process_executor import TerminatedWorkerError

from first_py._parallel.batches import iterate_completed, split_into_batches
from first_py._parallel.cancellation import TaskFunction
from first_py._parallel.pool_worker import initialize_worker, run_pool_batch
from first_py._parallel.progress import ProgressCallback
from first_py._parallel.serialization import serialize_payload
from first_py._parallel.shared_directory import write_payload

# The target duration of a batch, which amortizes its round trip.
BATCH_SECONDS = 0.03
IDLE_TIMEOUT_SECONDS = 300
MAX_ATTEMPTS = 4
# Unlike threadpoolctl, these limit Apple's Accelerate and libraries that a task loads later.
SINGLE_THREAD_ENVIRONMENT = dict.fromkeys(
    ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"), "1"
)


class _LokyPool(ProcessPoolExecutor):
    """`worker_count` processes that exit on request, or when this process dies."""

    def __init__(self, worker_count: int) -> None:
        read_end, self._shutdown_pipe = multiprocessing.Pipe(duplex=False)
        super().__init__(
            worker_count,
            timeout=IDLE_TIMEOUT_SECONDS,
            initializer=initialize_worker,
            initargs=[read_end],
            env=SINGLE_THREAD_ENVIRONMENT,
        )

    def start_workers(self) -> None:
        """Start the processes with a no-op task, from a thread that Ctrl-C cannot interrupt."""
        with ThreadPoolExecutor(1) as starter:
            starter.submit(self.submit, int)

    def terminate_workers(self) -> None:
        """Make the workers exit. loky's `kill_workers` crashes its manager if tasks are queued."""
        self._shutdown_pipe.send_bytes(b"")
        self.shutdown()


# At most one pool, keyed by process id (a forked child must not use it) and worker count.
_idle_pools: dict[tuple[int, int], _LokyPool] = {}


class ProcessPool:
    """`worker_count` processes that memory-map `shared` from a file, until `cleanup` closes."""

    def __init__(self, shared: Any, worker_count: int, cleanup: ExitStack) -> None:
        if multiprocessing.current_process().daemon:
            raise ValueError(
                'backend="processes" cannot be used inside a Dask or multiprocessing worker, '
                'which may not start processes. Use "auto" or "threads" there.'
            )
        self._worker_count = worker_count
        self._directory = write_payload(serialize_payload(shared), cleanup)
        self._pool = _idle_pools.pop((os.getpid(), worker_count), None)
        cleanup.push(self._release_pool)

    def map(
        self, function: TaskFunction, tasks: list[Any], seconds: float, report: ProgressCallback
    ) -> list[Any]:
        """Return the results of `tasks` in order. If a worker dies, a new pool resumes the map."""
        batches = split_into_batches(tasks, self._worker_count, seconds / BATCH_SECONDS)
        results: dict[int, list[Any]] = {}
        for _ in range(MAX_ATTEMPTS):
            try:
                self._run_pending_batches(function, batches, results, report)
            except TerminatedWorkerError as error:  # One death breaks the whole loky pool.
                self._terminate_pool()
                last_error = error
            except BaseException:
                self._terminate_pool()
                raise
            else:
                return [result for index in sorted(results) for result in results[index]]
        raise RuntimeError(
            f"Worker processes terminated in {MAX_ATTEMPTS} consecutive attempts "
            f"(n_jobs={self._worker_count}), probably out of memory. "
            'Reduce n_jobs or pass backend="threads".'
        ) from last_error

    def _run_pending_batches(
        self,
        function: TaskFunction,
        batches: list[list[Any]],
        results: dict[int, list[Any]],
        report: ProgressCallback,
    ) -> None:
        """Run the `batches` whose index is not in `results`, and add each as it completes."""
        if self._pool is None:
            self._pool = _LokyPool(self._worker_count)
            self._pool.start_workers()
        batch_indices = {
            self._pool.submit(run_pool_batch, function, self._directory, batch): index
            for index, batch in enumerate(batches)
            if index not in results
        }
        task_counts = {future: len(batches[index]) for future, index in batch_indices.items()}
        for future in iterate_completed(task_counts, report):
            results[batch_indices[future]] = _load_results(future.result())

    def _terminate_pool(self) -> None:
        pool, self._pool = self._pool, None
        if pool is not None:
            pool.terminate_workers()

    def _release_pool(self, error_type: type[BaseException] | None, *_: object) -> None:
        """Cache the pool for the next call, unless `error_type` is KeyboardInterrupt."""
        if error_type is KeyboardInterrupt:
            self._terminate_pool()
        elif self._pool is not None:
            _idle_pools.clear()  # loky shuts down a pool that is no longer referenced.
            _idle_pools[os.getpid(), self._worker_count] = self._pool
            self._pool = None


def _load_results(message: bytes | Path) -> list[Any]:
    """Unpickle `message`, or the file that it names, which is then deleted."""
    if isinstance(message, bytes):
        return pickle.loads(message)
    results = pickle.loads(message.read_bytes())
    message.unlink()
    return results
