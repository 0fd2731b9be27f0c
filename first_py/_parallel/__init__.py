"""One ordered parallel map, which runs inline, on threads, in processes or on a Dask cluster.

`executor` has the map. `backends` decides where a map runs, and describes how to add a backend.
"""

from first_py._parallel.cancellation import check_cancelled
from first_py._parallel.executor import (
    LOCAL_ONLY,
    Executor,
    count_workers,
    map_slices,
    parallel_map,
    report_stage,
    start_progress,
)
from first_py._parallel.progress import Stage
from first_py._parallel.worker_count import resolve_worker_count

__all__ = [
    "LOCAL_ONLY",
    "Executor",
    "Stage",
    "check_cancelled",
    "count_workers",
    "map_slices",
    "parallel_map",
    "report_stage",
    "resolve_worker_count",
    "start_progress",
]
