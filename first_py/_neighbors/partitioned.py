"""T(S) on a partitioned table: each partition searches its own rows, and the results are merged.

No worker holds or indexes the whole table, and the neighbors are still exact.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import batched, chain

import numpy as np
from numpy.typing import NDArray

from first_py._data.batches import Batch
from first_py._data.partitions import Partitions
from first_py._data.statistics import ColumnStatistics
from first_py._data.subsets import add_factor, get_factor_columns
from first_py._kernels.knn_partition import (
    NeighborLists,
    PointSet,
    add_losses,
    find_neighbors,
    merge_neighbors,
)
from first_py._neighbors.buffers import allocate_sums, allocate_traversal
from first_py._neighbors.planning import Request
from first_py._neighbors.queries import MAX_TERMS_PER_CALL
from first_py._neighbors.sample import BATCH_COUNT, ScoringSample
from first_py._neighbors.scaling import ColumnScale, compute_target_moments
from first_py._neighbors.scorer import SubsetScorer
from first_py._neighbors.tree import Metric, build_tree, find_duplicates
from first_py._parallel import LOCAL_ONLY, check_cancelled, parallel_map

# The size of the neighbor lists that one partition returns in one pass.
_MAX_RESULT_BYTES = 16 << 20
_SECONDS_PER_ROW = 1e-7
_NO_GROUPS = np.empty(0)


@dataclass(frozen=True)
class Queries:
    """The rows of the outer average, with all that a worker needs to find their neighbors.

    Attributes
    ----------
    values, scales
        For each column of the encoded table, keyed by its name in X.
    moments
        Shape (queries, moments): the moments of y.
    target_statistics
        The statistics of y in the whole table.
    groups
        Shape (queries,), or empty if the table has no groups.
    k
        The number of neighbors.
    """

    values: dict[str, NDArray]
    scales: dict[str, ColumnScale]
    moments: NDArray[np.float64]
    target_statistics: ColumnStatistics
    groups: NDArray[np.float64]
    k: int

    def create_empty_lists(self) -> NeighborLists:
        """Return lists for `k` neighbors, and for the query itself unless its group excludes it."""
        query_count, moment_count = self.moments.shape
        shape = query_count, (self.k if len(self.groups) else self.k + 1)
        return NeighborLists(np.full(shape, np.inf), np.zeros((*shape, moment_count)))


class PartitionScorer(SubsetScorer):
    """Scores the subsets of a step in one pass over the columns of `partitions` that they use."""

    def __init__(self, sample: ScoringSample, partitions: Partitions, queries: Queries) -> None:
        super().__init__(sample.sum_by_batch(1.0))
        self.sample, self._partitions, self._queries = sample, partitions, queries

    def _compute_scores(self, requests: Sequence[Request]) -> None:
        queries, table, names = self._queries, self.sample.table, list(self._queries.values)
        all_subsets = [add_factor(base, factor) for base, factors in requests for factor in factors]
        bytes_per_subset = sum(array.nbytes for array in queries.create_empty_lists())
        subsets_per_pass = max(_MAX_RESULT_BYTES // bytes_per_subset, 1)
        for subsets in batched(all_subsets, subsets_per_pass, strict=False):
            named_subsets = [
                [names[column] for column in get_factor_columns(table, subset)]
                for subset in subsets
            ]
            used_names = list(dict.fromkeys(chain.from_iterable(named_subsets)))
            search = partial(_search_batch, queries, named_subsets, used_names)
            subset_lists = self._partitions.fold(search, _merge_lists, used_names)
            for subset, lists in zip(subsets, subset_lists, strict=True):
                self._cache[subset] = self._sum_losses(lists)

    def _sum_losses(self, lists: NeighborLists) -> NDArray[np.float64]:
        """Return the batch totals of the losses of the queries, given their merged `lists`."""
        moments, k = self._queries.moments, self._queries.k
        totals, sums = np.zeros(BATCH_COUNT), allocate_sums(moments)
        query_rows = np.arange(len(moments))
        add_losses(_copy_lists(lists), moments, self.sample.rows, query_rows, k, sums, totals)
        return totals


def _search_batch(
    queries: Queries, subsets: list[list[str]], used_names: list[str], batch: Batch
) -> list[NeighborLists]:
    """Return the nearest rows of `batch` to `queries` in each of `subsets` of `used_names`."""
    moments = compute_target_moments(batch.outputs[0][batch.used_rows], queries.target_statistics)
    if not len(moments):
        return [queries.create_empty_lists() for _ in subsets]
    inputs = dict(zip(batch.names, batch.inputs, strict=True))
    # Queries and rows are encoded together, so that their level codes agree.
    coordinates = {
        name: queries.scales[name].encode_values(
            np.concatenate([queries.values[name], inputs[name][batch.used_rows]])
        )
        for name in used_names
    }
    groups = _NO_GROUPS if batch.groups is None else batch.groups[batch.used_rows] + np.float64(0)
    search = partial(_search_subset, coordinates=coordinates, moments=moments, groups=groups)
    seconds = _SECONDS_PER_ROW * len(moments) * len(subsets)
    return parallel_map(search, queries, subsets, seconds=seconds, min_remote_seconds=LOCAL_ONLY)


def _search_subset(
    queries: Queries,
    names: list[str],
    coordinates: dict[str, NDArray],
    moments: NDArray,
    groups: NDArray,
) -> NeighborLists:
    """Return the nearest rows to `queries` in the columns `names`.

    Each array in `coordinates` holds the queries, then the rows with these `moments` and `groups`.
    """
    query_count = len(queries.moments)
    query_coordinates = np.array([coordinates[name][:query_count] for name in names])
    row_coordinates = np.array([coordinates[name][query_count:] for name in names])
    # The copies are writable, unlike arrays from Dask, so that the kernel has one signature.
    query_points = PointSet(query_coordinates, queries.moments.copy(), queries.groups.copy())
    points = PointSet(row_coordinates, moments, groups)
    tree_coordinates = row_coordinates.astype(np.float32)
    if not find_duplicates(tree_coordinates).is_negligible:
        points = _merge_duplicates(points)
        tree_coordinates = points.coordinates.astype(np.float32)

    scales = [queries.scales[name] for name in names]
    weights = np.array([scale.weight for scale in scales])
    caps = np.where([scale.is_unordered for scale in scales], weights, np.inf)
    order = np.arange(len(points.moments), dtype=np.int32)
    metric = Metric(weights.astype(np.float32), caps.astype(np.float32))
    tree = build_tree(metric, tree_coordinates, order)

    lists, traversal = queries.create_empty_lists(), allocate_traversal(tree)
    chunk_size = max(MAX_TERMS_PER_CALL // row_coordinates.size, 1)
    for start in range(0, query_count, chunk_size):
        check_cancelled()
        stop = min(start + chunk_size, query_count)
        find_neighbors(tree, traversal, order, weights, points, query_points, start, stop, lists)
    return lists


def _merge_duplicates(points: PointSet) -> PointSet:
    """Merge the `points` that have equal coordinates and the same group."""
    keys = [*points.coordinates, points.groups] if len(points.groups) else points.coordinates
    # `find_duplicates` compares 32-bit words, so each float64 becomes two columns.
    words = np.concatenate([key.view(np.float32).reshape(-1, 2).T for key in keys])
    representatives, distinct_rows, _ = find_duplicates(np.ascontiguousarray(words))
    moments = np.column_stack(
        [np.bincount(representatives, moment)[distinct_rows] for moment in points.moments.T]
    )
    groups = points.groups[distinct_rows] if len(points.groups) else points.groups
    return PointSet(points.coordinates.take(distinct_rows, axis=1), moments, groups)


def _merge_lists(results: list[list[NeighborLists]]) -> list[NeighborLists]:
    """Merge the `results` of several partitions, each of which has the lists of every subset."""
    merged = [_copy_lists(lists) for lists in results[0]]
    for result in results[1:]:
        for lists, other in zip(merged, result, strict=True):
            merge_neighbors(lists, _copy_lists(other))
    return merged


def _copy_lists(lists: NeighborLists) -> NeighborLists:
    """Return a writable copy of `lists`, which Dask may still hold, or have sent as read-only."""
    return NeighborLists(lists.distances.copy(), lists.moments.copy())
