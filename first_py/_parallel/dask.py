"""Maps on a Dask cluster, whose scheduler assigns, retries and cancels the batches."""

import pickle
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

# No import here may be lazy: cloudpickle copies the globals of `first_py_task`, and cannot pickle
# an unresolved lazy import.
import cloudpickle
import dask
from distributed import Client, Future, KilledWorker, Reschedule, get_worker

from first_py._parallel.batches import iterate_completed, run_batch, split_into_batches
from first_py._parallel.cancellation import TaskCancelled, TaskFunction
from first_py._parallel.progress import ProgressCallback
from first_py._parallel.serialization import (
    SerializedPayload,
    deserialize_payload,
    serialize_payload,
)

# The target duration of a batch, which amortizes its round trip.
BATCH_SECONDS = 0.1
# The scheduler's time per batch, with a margin. On a large cluster it determines the batch size.
DISPATCH_SECONDS = 0.01

_config_lock = threading.Lock()


class DaskWorkers:
    """The workers of `client`, which fetch `shared` from each other and hold it until `cleanup`."""

    def __init__(self, shared: Any, client: Client, cleanup: ExitStack) -> None:
        self._client = client
        self._cleanup = cleanup
        # Unlike scattered data, a task waits for a worker and is recomputed if its holders die.
        [self._payload] = self._submit_tasks(cleanup, list, [serialize_payload(shared)])
        self._replica_addresses: set[str] = set()

    def map(
        self, function: TaskFunction, tasks: list[Any], seconds: float, report: ProgressCallback
    ) -> list[Any]:
        """Return the results of `tasks` in order. An exception cancels the pending batches."""
        thread_counts = self._client.nthreads()
        worker_count = max(sum(thread_counts.values()), 1)
        batch_seconds = max(BATCH_SECONDS, worker_count * DISPATCH_SECONDS)
        batches = split_into_batches(tasks, worker_count, seconds / batch_seconds)
        # Dask does not search bytes for its own keys and nested calls.
        pickled_batches = [cloudpickle.dumps(batch) for batch in batches]
        with ExitStack() as map_cleanup, translate_killed_worker():
            if new_addresses := thread_counts.keys() - self._replica_addresses:
                self._replicate_payload(new_addresses, map_cleanup)
            run = wrap_with_import_check(partial(_run_dask_batch, function))
            payloads = [self._payload] * len(batches)
            futures = self._submit_tasks(map_cleanup, run, pickled_batches, payloads)
            task_counts = dict(zip(futures, map(len, batches), strict=True))
            for future in iterate_completed(task_counts, report):
                if future.status == "error":
                    future.result()  # Raises the task's exception.
            messages = self._client.gather(futures)
        return [result for message in messages for result in pickle.loads(message)]

    def _replicate_payload(self, addresses: set[str], map_cleanup: ExitStack) -> None:
        """Pin a replica on each of `addresses`: Dask prefers workers that hold a task's data."""
        # Dask drops idle replicas, but keeps one for each waiting task. These tasks wait forever,
        # since no worker has the resource.
        payloads = [self._payload] * len(addresses)
        self._submit_tasks(self._cleanup, id, payloads, resources={"never": 1})
        fetches = [
            self._submit_tasks(
                map_cleanup, len, [self._payload], workers=[address], allow_other_workers=True
            )
            for address in addresses
        ]
        self._client.gather(fetches)
        self._replica_addresses |= addresses

    def _submit_tasks(
        self, cleanup: ExitStack, function: Callable[..., Any], *iterables: Any, **options: Any
    ) -> list[Future]:
        """Map `function` over `iterables` on the cluster. `cleanup` releases the futures."""
        with override_dask_config({"distributed.admin.large-graph-warning-threshold": "1PB"}):
            futures = self._client.map(function, *iterables, pure=False, **options)
        for future in futures:
            cleanup.callback(future.release)  # Otherwise a traceback would keep it alive.
        return futures


def wrap_with_import_check(function: Callable[..., Any]) -> Callable[..., Any]:
    """Wrap `function` in a closure that is pickled by value, and unpickles it inside the task.

    A worker that lacks first_py then raises ImportError. Unpickling the task itself would crash it.
    """
    pickled_function = cloudpickle.dumps(function)

    def first_py_task(*arguments: Any) -> Any:  # Dask's dashboard shows this name.
        try:
            run = pickle.loads(pickled_function)
        except ImportError as error:
            raise ImportError(
                f"The Dask worker at {get_worker().address} cannot import first_py ({error}). "
                "Install it in the environment of every worker."
            ) from error
        return run(*arguments)

    return first_py_task


@contextmanager
def override_dask_config(settings: dict[str, Any]) -> Iterator[None]:
    """Apply `settings` under a lock, since all threads share Dask's configuration."""
    with _config_lock, dask.config.set(settings):
        yield


@contextmanager
def translate_killed_worker() -> Iterator[None]:
    """Replace `KilledWorker`, which Dask raises after its last retry, by an error with advice."""
    try:
        yield
    except KilledWorker as error:
        raise RuntimeError(
            "Dask workers terminated in every attempt at one task, probably out of memory. "
            'Use fewer workers, raise their memory limit, or pass backend="threads".'
        ) from error


def _run_dask_batch(
    function: TaskFunction, pickled_batch: bytes, payload: SerializedPayload
) -> bytes:
    """Run `pickled_batch` on a Dask worker, until the scheduler cancels it."""
    worker = get_worker()
    dask_task = worker.state.tasks[worker.get_current_task()]
    batch = pickle.loads(pickled_batch)
    shared = deserialize_payload(payload)
    try:
        return run_batch(function, shared, batch, lambda: dask_task.state == "cancelled")
    except TaskCancelled:
        raise Reschedule from None  # Dask drops the batch, unless it has been requested again.
