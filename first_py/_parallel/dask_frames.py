"""A map-reduce over the partitions of a Dask DataFrame, as one task graph."""

from collections.abc import Callable
from functools import partial
from itertools import batched
from typing import Any
from uuid import uuid4

from dask.delayed import Delayed

from first_py._parallel.backends import DaskBackend, create_backend
from first_py._parallel.dask import (
    override_dask_config,
    translate_killed_worker,
    wrap_with_import_check,
)
from first_py._parallel.executor import get_active_executor
from first_py._parallel.thread_limits import limit_native_threads
from first_py.options import Options

# The fan-in of the reduction tree, which bounds the results that one merge holds in memory.
MERGE_FAN_IN = 16


def fold_partitions(
    frame: Any,
    options: Options,
    visit: Callable[[Any, int], Any],
    merge: Callable[[list], Any],
    *,
    may_fuse_partitions: bool,
) -> Any:
    """Call ``visit(partition, index)`` on each partition of `frame`, and reduce by `merge`.

    Parameters
    ----------
    options
        Its `backend` and `n_jobs` apply only if no `Executor` is active.
    may_fuse_partitions
        Whether Dask may concatenate partitions when few columns are read.
        With an expensive `visit`, that would leave workers idle.
    """
    executor = get_active_executor()
    backend = executor.backend if executor else create_backend(options.backend, options.n_jobs)
    client = backend.client if isinstance(backend, DaskBackend) else None
    graph, keys = _build_map_graph(
        frame, wrap_with_import_check(partial(_visit_on_one_thread, visit)), may_fuse_partitions
    )
    reduction = _build_reduction_tree(graph, keys, wrap_with_import_check(merge))
    with translate_killed_worker():
        return reduction.compute(scheduler=client, num_workers=backend.worker_count)


def _visit_on_one_thread(visit: Callable[[Any, int], Any], partition: Any, index: int) -> Any:
    with limit_native_threads():  # The sums of a multithreaded BLAS depend on its thread count.
        return visit(partition, index)


def _build_map_graph(
    frame: Any, visit: Callable[[Any, int], Any], may_fuse_partitions: bool
) -> tuple[dict, list]:
    """Return the graph that calls `visit` on each partition of `frame`, and its output keys."""

    def visit_partition(partition: Any, partition_info: Any = None) -> Any:
        return visit(partition, partition_info["number"])

    # Dask fuses this with the task that reads a partition, which then never leaves its worker.
    results = frame.map_partitions(visit_partition, meta=(None, object), enforce_metadata=False)
    with override_dask_config({"optimization.tune.active": may_fuse_partitions}):
        results = results.optimize()
        return dict(results.__dask_graph__()), results.__dask_keys__()


def _build_reduction_tree(graph: dict, keys: list, merge: Callable[[list], Any]) -> Delayed:
    """Extend `graph` with the tasks that `merge` the results at `keys` into one, in order."""
    # Building this from nested `delayed` calls would take time quadratic in the partition count.
    while len(keys) > 1:
        name = f"first_py_merge-{uuid4().hex}"
        groups = batched(keys, MERGE_FAN_IN, strict=False)
        level = {(name, index): (merge, list(group)) for index, group in enumerate(groups)}
        graph = graph | level
        keys = list(level)
    return Delayed(keys[0], graph)
