"""The choice of a kNN algorithm for each subset, and the task that runs it.

Every algorithm is exact, and the choice depends only on the data. To add one, write a module with a
`can_*` predicate and a `score_by_*` function, and add a case to `Algorithm`, `choose_algorithms`
and `run_task`. Call it from `first_py._api.warm_up` too.
"""

from collections.abc import Sequence
from enum import Enum, auto
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from first_py._neighbors.prefilter import can_prefilter, score_by_prefilter
from first_py._neighbors.queries import ALL_QUERIES, Shard
from first_py._neighbors.sample import ScoringSample
from first_py._neighbors.scan import can_scan, score_by_scan
from first_py._neighbors.search import score_by_tree
from first_py._neighbors.sorted_search import can_sort, score_by_sort

type Columns = tuple[int, ...]

# The prefilter makes a pass over the table for each subset, while a scan builds one tree for all.
_MAX_EXTENSIONS_TO_PREFILTER = 32


class Algorithm(Enum):
    """A way to find the neighbors in the subsets of a task."""

    SORT = auto()  # One ordered column, whose neighbors are adjacent after a sort.
    PREFILTER = auto()  # Few queries: discard most rows in one pass, and build a tree on the rest.
    SCAN = auto()  # One tree on the base serves many one-column extensions.
    TREE = auto()  # A tree for each subset. It accepts any input.


class Task(NamedTuple):
    """The scores of one base subset with each of some extensions.

    Attributes
    ----------
    base
        The columns that all the subsets have.
    extensions
        For each subset, the columns that it adds to `base`.
    k
        The number of neighbors.
    algorithm
        `SORT` and `PREFILTER` fall back to `TREE` for a subset that turns out not to suit them.
    separate_seconds
        For `SCAN`, the estimated time of separate searches, which the scan must beat.
    shard
        For `SCAN` and `TREE`, the queries to score.
    """

    base: Columns
    extensions: tuple[Columns, ...]
    k: int
    algorithm: Algorithm
    separate_seconds: float = 0.0
    shard: Shard = ALL_QUERIES


def choose_algorithms(
    sample: ScoringSample, base: Columns, extensions: Sequence[Columns], k: int, *, allow_scan: bool
) -> list[Algorithm]:
    """Return the algorithm for `base` with each of `extensions`; `SCAN` only if `allow_scan`."""
    is_base_scannable = allow_scan and len(base) > 0 and can_scan(sample, base)
    scannable_flags = [
        is_base_scannable and len(extension) == 1 and can_scan(sample, extension)
        for extension in extensions
    ]
    scannable_count = sum(scannable_flags)

    def choose_algorithm(extension: Columns, is_scannable: bool) -> Algorithm:
        if is_scannable and scannable_count > _MAX_EXTENSIONS_TO_PREFILTER:
            return Algorithm.SCAN
        if can_sort(sample, base + extension):
            return Algorithm.SORT
        if can_prefilter(sample, len(base) + len(extension), k):
            return Algorithm.PREFILTER
        if is_scannable and scannable_count > 1:
            return Algorithm.SCAN
        return Algorithm.TREE

    return list(map(choose_algorithm, extensions, scannable_flags, strict=True))


def run_task(sample: ScoringSample, task: Task) -> NDArray[np.float64] | None:
    """Return scores of shape (extensions, batches), or None if a scan would be too slow."""
    subsets = [task.base + extension for extension in task.extensions]
    match task.algorithm:
        case Algorithm.SCAN:
            columns = [column for (column,) in task.extensions]
            return score_by_scan(
                sample, task.base, columns, task.k, task.separate_seconds, task.shard
            )
        case Algorithm.SORT:
            scores = score_by_sort(sample, [column for (column,) in subsets], task.k)
        case Algorithm.PREFILTER:
            scores = [score_by_prefilter(sample, subset, task.k) for subset in subsets]
        case Algorithm.TREE:
            scores = [None] * len(subsets)
    for index, subset in enumerate(subsets):
        if scores[index] is None:
            scores[index] = score_by_tree(sample, subset, task.k, task.shard)
    return np.array(scores)
