"""Grouping subsets into tasks, and splitting tasks among workers.

Tasks depend only on the data. Their splitting depends on the number of workers, but sums are exact,
so it changes no score.
"""

import heapq
from collections import defaultdict
from collections.abc import Sequence
from itertools import batched
from typing import NamedTuple

from first_py._data.subsets import Subset, add_factor, get_factor_columns
from first_py._kernels.simd import VECTOR_WIDTH
from first_py._neighbors.algorithms import Algorithm, Task, choose_algorithms
from first_py._neighbors.queries import Shard
from first_py._neighbors.sample import ScoringSample

# A base subset, and the factors to add to it one at a time.
type Request = tuple[Subset, Sequence[int]]

# Limits on the extensions of one scan, which holds a float32 copy of each.
_MAX_SCAN_EXTENSIONS = 512
_MAX_SCAN_BYTES = 128 << 20
# A scan takes about as long as `_SCAN_SETUP_COST` separate searches, plus a fraction of one for
# each extension.
_SCAN_SETUP_COST = 2
_SCAN_EXTENSION_COST = 1 / 8
# Single factors are fast to score, so they are batched into tasks of about this duration.
_TARGET_TASK_SECONDS = 0.05


class PlannedTask(NamedTuple):
    """A `task`, the `request` that it scores, and its estimated `seconds`."""

    task: Task
    request: Request
    seconds: float


def group_by_base(subsets: Sequence[Subset]) -> list[Request]:
    """Cover `subsets` with few requests, by a lazy greedy set cover over their possible bases."""
    factors_by_base = defaultdict(list)
    for subset in subsets:
        for index, factor in enumerate(subset):
            factors_by_base[subset[:index] + subset[index + 1 :]].append(factor)
    heap = [(-len(factors), base) for base, factors in factors_by_base.items() if len(factors) > 1]
    heapq.heapify(heap)
    uncovered = dict.fromkeys(subsets)
    requests: list[Request] = []
    while heap:
        negated_count, base = heapq.heappop(heap)
        factors = [
            factor for factor in factors_by_base[base] if add_factor(base, factor) in uncovered
        ]
        if len(factors) == -negated_count:
            requests.append((base, factors))
            for factor in factors:
                del uncovered[add_factor(base, factor)]
        elif len(factors) > 1:  # Its count was stale.
            heapq.heappush(heap, (-len(factors), base))
    return requests + [(subset[:-1], subset[-1:]) for subset in uncovered]


def plan_tasks(
    sample: ScoringSample, request: Request, k: int, *, allow_scan: bool
) -> list[PlannedTask]:
    """Return the tasks that score `request` with `k` neighbors."""
    base, candidates = request
    base_columns = get_factor_columns(sample.table, base)
    factor_columns = sample.table.features.factor_columns
    extensions = [factor_columns[factor] for factor in candidates]
    algorithms = choose_algorithms(sample, base_columns, extensions, k, allow_scan=allow_scan)
    factors_by_algorithm = defaultdict(list)
    for factor, algorithm in zip(candidates, algorithms, strict=True):
        factors_by_algorithm[algorithm].append(factor)

    search_seconds = _estimate_search_seconds(sample, len(base_columns) + 1, k)
    planned_tasks = []
    for algorithm, factors in factors_by_algorithm.items():
        for batch in _batch_factors(sample, factors, algorithm, bool(base_columns), search_seconds):
            seconds = len(batch) * search_seconds
            batch_extensions = tuple(factor_columns[factor] for factor in batch)
            task = Task(base_columns, batch_extensions, k, algorithm, separate_seconds=seconds)
            if algorithm is Algorithm.SCAN:
                seconds = search_seconds * (_SCAN_SETUP_COST + _SCAN_EXTENSION_COST * len(batch))
            planned_tasks.append(PlannedTask(task, (base, batch), seconds))
    return planned_tasks


def _batch_factors(
    sample: ScoringSample,
    factors: list[int],
    algorithm: Algorithm,
    has_base: bool,
    search_seconds: float,
) -> Sequence[Sequence[int]]:
    """Split `factors`, which take `search_seconds` each, into one batch for each task."""
    if algorithm is Algorithm.SCAN:
        block_bytes = 4 * VECTOR_WIDTH * sample.table.row_count
        block_count = max(_MAX_SCAN_BYTES // block_bytes, 1)
        batch_size = min(block_count * VECTOR_WIDTH, _MAX_SCAN_EXTENSIONS)
        return list(batched(factors, batch_size, strict=False))
    batch_size = 1 if has_base else max(int(_TARGET_TASK_SECONDS / search_seconds), 1)
    return _split_evenly(factors, -(-len(factors) // batch_size))


def _estimate_search_seconds(sample: ScoringSample, column_count: int, k: int) -> float:
    """Estimate the time to score one subset of `column_count` columns by itself.

    The coefficients are measured. No clock is read, so the choice of algorithm is reproducible.
    """
    row_count = sample.table.row_count
    if column_count == 1:
        return 3e-8 * row_count
    build_seconds = 8e-5 + 8e-8 * row_count
    pruned_query_seconds = 3e-8 * k**0.3 * 1.7 ** min(column_count, 60)
    exhaustive_query_seconds = 1e-7 * k**0.5 + 7e-11 * row_count * column_count
    query_seconds = min(pruned_query_seconds, exhaustive_query_seconds)
    # A row search costs about 3 times as much per query as a leaf search, which queries all rows.
    return build_seconds + query_seconds * min(3 * sample.query_count, row_count)


def balance_tasks(tasks: list[Task], worker_count: int) -> list[list[Task]]:
    """Return the subtasks of each of `tasks`, so that none of `worker_count` workers is idle."""
    last_round_size = len(tasks) % worker_count
    subtask_lists = []
    for index, task in enumerate(tasks):
        if len(tasks) <= worker_count and not _has_one_tree(task):
            max_count = worker_count  # Batches differ in size, and splitting one repeats no work.
        elif index >= len(tasks) - last_round_size:
            max_count = worker_count // last_round_size
        else:
            max_count = 1
        subtask_lists.append(split_task(task, max_count) if max_count > 1 else [task])
    return subtask_lists


def _has_one_tree(task: Task) -> bool:
    """Return whether `task` builds a single tree, which each of its subtasks would build again."""
    is_single_search = task.algorithm is Algorithm.TREE and len(task.extensions) == 1
    return is_single_search or task.algorithm is Algorithm.SCAN


def split_task(task: Task, max_count: int) -> list[Task]:
    """Split `task` into at most `max_count` tasks: by queries for one tree, else by subsets."""
    if _has_one_tree(task):
        return [task._replace(shard=Shard(index, max_count)) for index in range(max_count)]
    batches = _split_evenly(task.extensions, min(max_count, len(task.extensions)))
    return [task._replace(extensions=tuple(batch)) for batch in batches]


def _split_evenly[T](items: Sequence[T], count: int) -> list[Sequence[T]]:
    """Split `items` into `count` contiguous slices of nearly equal length."""
    return [items[Shard(index, count).get_slice(len(items))] for index in range(count)]
