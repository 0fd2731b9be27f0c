"""Building the published method's scorer, for a table in memory or for a lazy one."""

from dataclasses import replace
from functools import partial
from itertools import compress
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from first_py._data import Table, take_rows
from first_py._data.columns import ColumnKind
from first_py._data.loading import SampleLoader, load_all_rows
from first_py._data.partitions import LazyPartitions, Partitions, is_lazy
from first_py._data.preparation import PreparedData
from first_py._data.sample_sizes import MAX_SAMPLE_SIZE
from first_py._data.sampling import RowSample
from first_py._data.source import Source
from first_py._data.statistics import compute_statistics, merge_statistics
from first_py._neighbors.partitioned import PartitionScorer, Queries
from first_py._neighbors.sample import (
    check_neighbor_count,
    count_available_neighbors,
    make_scoring_sample,
)
from first_py._neighbors.scaling import (
    compute_column_scales,
    compute_target_moments,
    compute_target_variance,
)
from first_py._neighbors.scorer import NeighborScorer, SubsetScorer
from first_py._neighbors.subsampling import draw_outer_weights
from first_py.options import Options, draw_seed


class ScoredData(NamedTuple):
    """A call's encoded data, the scorer of its subsets, and the seed of later random draws."""

    data: PreparedData
    scorer: SubsetScorer
    seed: int


def load_scorer(X: Any, y: Any, options: Options) -> ScoredData:
    """Encode `X` and `y`, and build the kNN scorer. A small lazy table is read into memory."""
    rng = options.create_rng()
    if is_lazy(X):
        if options.n_mc is None:
            raise ValueError(
                "On a lazy table the published method needs n_mc, the number of rows to average "
                "over. Pass n_mc=2000, say, or collect the table to use every row."
            )
        loader, sample_size = SampleLoader(X, y, options, rng), 2 * int(options.n_mc)
        sample = loader.sampler.draw_sample(sample_size, max(sample_size, MAX_SAMPLE_SIZE))
        if sample.rate < 1:
            return _load_partition_scorer(loader, sample, options, draw_seed(rng))
        data = PreparedData(loader.prepare_sample(sample), loader.source)
    else:
        data = load_all_rows(X, y, options, rng)
    seed = draw_seed(rng)
    return ScoredData(data, build_neighbor_scorer(data.table, options, seed), seed)


def build_neighbor_scorer(table: Table, options: Options, seed: int) -> NeighborScorer:
    """Return the scorer of an in-memory `table`, with outer rows drawn from `seed`."""
    neighbor_count = _resolve_neighbor_count(table, options.n_knn)
    outer_weights = draw_outer_weights(table, options.n_mc, options.twin_mc, seed)
    sample = make_scoring_sample(table, table.target.values, outer_weights)
    variance = sample.compute_variance()
    if sample.query_count < table.row_count:
        # Var y comes from all rows, even though the outer average does not.
        variance = sample.sum_by_batch(sample.rows.moments[:, -1].sum() / (table.row_count - 1))
    return NeighborScorer(sample, neighbor_count, variance)


def _resolve_neighbor_count(table: Table, n_knn: int | None) -> int:
    """Return the number of neighbors, which unlike `n_knn` excludes the row itself."""
    check_neighbor_count(table, n_knn)
    default_count = 2 if table.target.is_binary else 1
    requested_count = default_count if n_knn is None else int(n_knn) - 1
    return max(min(requested_count, count_available_neighbors(table)), 1)


def _load_partition_scorer(
    loader: SampleLoader, sample: RowSample, options: Options, seed: int
) -> ScoredData:
    """Take the query rows from `sample`, and their neighbors from all partitions."""
    sample = sample._replace(arguments=sample.arguments.replace_row_data(sample_weight=None))
    table, source = loader.prepare_sample(sample), loader.source
    variance = compute_target_variance(loader.sampler.statistics.outputs[0])
    table = replace(table, target=replace(table.target, variance=variance))
    neighbor_count = _resolve_neighbor_count(table, options.n_knn)

    # The outer average needs equal inclusion probabilities, so oversampled rows are excluded.
    is_ordinary = np.asarray(sample.is_ordinary)[table.rows.source_indices]
    eligible = take_rows(table, np.flatnonzero(is_ordinary))
    outer_weights = draw_outer_weights(eligible, options.n_mc, options.twin_mc, seed)
    outer = take_rows(eligible, np.flatnonzero(outer_weights))
    outer = outer.replace_row_structure(source_row_count=table.rows.source_row_count)

    partitions = loader.sampler.partitions
    queries = _read_queries(
        partitions, sample, source, outer.rows.source_indices, options, neighbor_count
    )
    scoring_sample = make_scoring_sample(outer, outer.target.values, np.ones(outer.row_count))
    scorer = PartitionScorer(scoring_sample, partitions, queries)
    return ScoredData(PreparedData(table, source), scorer, seed)


def _read_queries(
    partitions: Partitions,
    sample: RowSample,
    source: Source,
    row_indices: NDArray[np.integer],
    options: Options,
    neighbor_count: int,
) -> Queries:
    """Read `row_indices` of `sample` as `partitions` are read, with the whole table's scales."""
    assert isinstance(partitions, LazyPartitions)
    assert sample.frame is not None
    input_indices = source.input_indices
    names = [partitions.names[index] for index in input_indices]
    is_time = source.inputs.kinds[input_indices] == ColumnKind.TIME
    partitions.require_dates(list(compress(names, is_time)))
    batch = partitions.read_frame(sample.frame)
    statistics = partitions.fold(
        partial(compute_statistics, with_inputs=True), merge_statistics, names
    )
    scales = compute_column_scales(
        statistics.inputs, source.inputs.kinds[input_indices], bool(options.rescale)
    )
    return Queries(
        values={batch.names[j]: np.asarray(batch.inputs[j][row_indices]) for j in input_indices},
        scales=dict(zip(names, scales, strict=True)),
        moments=compute_target_moments(batch.outputs[0][row_indices], statistics.outputs[0]),
        target_statistics=statistics.outputs[0],
        groups=np.empty(0) if batch.groups is None else batch.groups[row_indices] + np.float64(0),
        k=neighbor_count,
    )
