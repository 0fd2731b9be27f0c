"""The pipeline from the user's data to a `Table`: read, encode, order rows, merge replicates."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from first_py._data.arguments import DataArguments
from first_py._data.censoring import describe_log_hazard, linearize_table
from first_py._data.design_order import has_irregular_runs
from first_py._data.duplicates import (
    Replicates,
    average_replicates,
    find_replicates,
    is_related_to_counter,
)
from first_py._data.encoding import EncodedColumns, encode_columns
from first_py._data.features import build_features, find_id_columns
from first_py._data.inputs import Inputs, RowIndices, convert_to_input_indices
from first_py._data.keyed_panels import find_keyed_panel
from first_py._data.keyed_rasters import find_grid_cells
from first_py._data.lattices import find_lattice
from first_py._data.ordering import compute_canonical_order, shuffle_rows
from first_py._data.outliers import SampleProvenance
from first_py._data.reader import Dataset, get_min_row_count, read_dataset
from first_py._data.row_structure import LatticeKind, RowStructure, normalize_weights, number_runs
from first_py._data.series_keys import find_series_key
from first_py._data.source import ReplicateRows, Source
from first_py._data.sparse import SparseColumns
from first_py._data.table import Features, Table, Target
from first_py._data.target import RawTarget
from first_py._data.target_scaling import OutputMapping, standardize_target, weight_outputs
from first_py._data.target_warnings import warn_of_outliers, warn_of_target
from first_py._data.time_order import (
    assign_series_indices,
    has_serial_replicates,
    is_time_order_plausible,
    sort_into_sequence,
)
from first_py._data.trends import Trends, find_trends, smooth_ranks
from first_py._kernels.sorting import argsort_stable
from first_py.options import Options

# An X with more values is stored as float32. Only the sort of a single column could use float64.
_MAX_FLOAT64_VALUES = 1 << 22


class PreparedData(NamedTuple):
    """An encoded table, which workers may receive, and its original values, which they never do."""

    table: Table
    source: Source


class _RowLayout(NamedTuple):
    """The rows of the table.

    Attributes
    ----------
    input_indices
        The input rows that are encoded, in increasing order.
    order
        The permutation of those rows that gives the table's order.
    weights, is_time_inferred, replicate_counts
        As in `RowStructure`, in the table's order.
    """

    input_indices: RowIndices
    order: NDArray[np.int64]
    weights: NDArray[np.float64] | None
    is_time_inferred: bool = False
    replicate_counts: NDArray[np.float64] | None = None


def prepare_table(
    arguments: DataArguments,
    options: Options,
    rng: np.random.Generator,
    provenance: SampleProvenance | None = None,
) -> PreparedData:
    """Validate and encode the user's data, without modifying it.

    Parameters
    ----------
    arguments
        X, y and the per-row arguments, which override those in `options`.
    options
        The method, and how to read the columns.
    rng
        The generator that shuffles the rows.
    provenance
        How the rows were drawn from the user's table, if they are a sample of it.

    Returns
    -------
    PreparedData
        The table is bit-identical for every input order of the rows, unless that order may be a
        time order.
    """
    provenance = provenance or SampleProvenance()
    data = read_dataset(arguments, options, provenance)
    column_indices = _screen_sparse_columns(data) if _is_calibrated(options) else None
    encoded = _encode_inputs(data.inputs, data.row_indices, column_indices, options)
    id_columns = find_id_columns(encoded)

    replicates = find_replicates(encoded, data.target) if _can_merge(data, options) else None
    trends = _find_trends(data, encoded, data.row_indices, data.target)
    if replicates is not None and _is_series_of_replicates(data, encoded, trends):
        replicates = None  # Merging assumes that their noise is independent.
    is_time_inferred, lattice_kind = False, None
    if replicates is not None and is_related_to_counter(replicates, encoded, data.target):
        # As groups, the rows keep their counters, and still cannot be each other's neighbors.
        row_values = {"groups": replicates.set_indices.astype(np.int32)}
        data, replicates = replace(data, row_values=data.row_values | row_values), None
    elif replicates is None and data.is_time_auto:
        is_time_inferred = is_time_order_plausible(encoded, data.target, data.groups, trends)
        if lattice := _infer_lattice(data, encoded, provenance, may_be_raster=is_time_inferred):
            lattice_kind, row_values = lattice
            data, is_time_inferred = replace(data, row_values=data.row_values | row_values), False
    layout = _order_rows(data, encoded, rng, is_final=replicates is None)
    layout = layout._replace(is_time_inferred=is_time_inferred)
    target, outputs = _build_target(data, layout, options, provenance)

    if not provenance.has_warned and data.durations is None:
        warn_of_target(data, encoded, layout.order, replicates, trends, options)

    if replicates is not None:
        _check_replicate_count(replicates, options)
        # Ranks, levels and order are recomputed, as if each set of replicates were one input row.
        del encoded  # Free the first encoding before the second is allocated.
        row_indices = convert_to_input_indices(replicates.representative_rows, data.row_indices)
        encoded = _encode_inputs(data.inputs, row_indices, column_indices, options)
        id_columns |= find_id_columns(encoded)
        representatives = data.target.take_rows(replicates.representative_rows)
        trends = _find_trends(data, encoded, row_indices, representatives)
        layout, target = _merge_replicates(data, encoded, replicates, trends, layout, target, rng)

    if data.times is not None or (layout.is_time_inferred and trends.has_distinct_walks):
        smooth_ranks(encoded, data.inputs, layout.input_indices, trends.columns)
    features = build_features(
        data,
        encoded,
        layout.order,
        id_columns,
        column_indices,
        rescale=bool(options.rescale),
        use_ranks=_is_rank_encoded(options),
    )
    table = Table(features, target, _build_row_structure(data, layout, features, lattice_kind))
    if data.durations is not None:
        table = _attach_censoring(table, data, layout.order)
        outputs = describe_log_hazard(table.target.variance)
    input_indices = encoded.metadata["input_index"].copy()
    if (class_rows := data.target.example_rows) is not None:
        class_rows = convert_to_input_indices(class_rows, data.row_indices)
    source = Source(
        container=data.x_container,
        inputs=data.inputs,
        input_indices=input_indices,
        outputs=outputs,
        target=data.y_container,
        class_rows=class_rows,
        replicates=None if replicates is None else _list_replicate_rows(data, replicates),
        possible_counts=data.counts if options.weight_type is None else None,
    )
    return PreparedData(table, source)


def find_replicate_sets(data: Dataset, options: Options) -> NDArray[np.integer] | None:
    """Return the set of each row of `data` that `prepare_table` would merge, or None if none."""
    if not _can_merge(data, options):
        return None
    encoded = _encode_inputs(data.inputs, data.row_indices, _screen_sparse_columns(data), options)
    replicates = find_replicates(encoded, data.target)
    return None if replicates is None else replicates.set_indices


def _can_merge(data: Dataset, options: Options) -> bool:
    return _is_calibrated(options) and data.row_values.keys() <= {"sample_weight"}


def _is_series_of_replicates(data: Dataset, encoded: EncodedColumns, trends: Trends) -> bool:
    return (
        data.is_time_auto
        and has_serial_replicates(encoded, data.target)
        and is_time_order_plausible(encoded, data.target, None, trends)
    )


def _screen_sparse_columns(data: Dataset) -> NDArray[np.intp] | None:
    """Return the columns to encode if X is a sparse matrix with too many; otherwise None."""
    columns = data.inputs.numbers
    if not isinstance(columns, SparseColumns) or len(columns) <= columns.max_encoded_count:
        return None
    weights = normalize_weights(data.weights)
    y = standardize_target(data.target, np.arange(data.row_count), weights, can_reduce=True).values
    screened = columns.screen_columns(data.row_indices, y, weights)
    return np.union1d(screened, np.fromiter(data.inputs.codes, np.intp))


def _encode_inputs(
    inputs: Inputs,
    row_indices: RowIndices,
    column_indices: NDArray[np.intp] | None,
    options: Options,
) -> EncodedColumns:
    """Encode `inputs` with the transform and precision that `options` imply."""
    is_large = len(inputs.names) * inputs.row_count > _MAX_FLOAT64_VALUES
    use_float32 = _is_calibrated(options) or inputs.fits_float32 or is_large
    return encode_columns(
        inputs,
        row_indices,
        column_indices,
        use_ranks=_is_rank_encoded(options),
        dtype=np.float32 if use_float32 else np.float64,
    )


def _find_trends(
    data: Dataset, encoded: EncodedColumns, row_indices: RowIndices, target: RawTarget
) -> Trends:
    """Return the trends of `encoded` and `target`, if their `row_indices` may be a sequence."""
    if not data.is_time_auto and data.times is None:
        return Trends()
    y = target.numbers[0] if target.classes is None else target.classes
    order = sort_into_sequence(len(y), data.groups, data.times)
    return find_trends(encoded, data.inputs, row_indices, y, order)


def _infer_lattice(
    data: Dataset, encoded: EncodedColumns, provenance: SampleProvenance, *, may_be_raster: bool
) -> tuple[LatticeKind, dict[str, NDArray]] | None:
    """Return the kind of lattice that the rows of `data` form, and the `row_values` it implies."""
    if data.groups is not None:
        return None
    rows = convert_to_input_indices(np.arange(data.row_count), data.row_indices)
    positions = convert_to_input_indices(rows, provenance.row_indices)
    grid = find_grid_cells(encoded.values, int(positions[-1]) + 1) if may_be_raster else None
    if grid and (
        lattice := find_lattice(
            encoded, data.target, grid.positions, may_be_raster=True, raster_width=grid.width
        )
    ):
        return lattice.kind, lattice.locate_rows(grid.positions)
    if lattice := find_lattice(encoded, data.target, positions, may_be_raster=may_be_raster):
        return lattice.kind, lattice.locate_rows(positions)
    row_values = find_keyed_panel(encoded, data.target)
    return None if row_values is None else ("panel", row_values)


def _order_rows(
    data: Dataset, encoded: EncodedColumns, rng: np.random.Generator, *, is_final: bool
) -> _RowLayout:
    """Sort the rows canonically, which recodes the levels of `encoded` and `data` in place.

    If `is_final`, no merge follows, so the rows are shuffled.
    """
    if not is_final and data.weights is None and len(data.target.numbers) == 1:
        # Only y is summed in this order, so its ties need no canonical order.
        return _RowLayout(data.row_indices, argsort_stable(data.target.numbers[0]), None)
    tie_breaker = data.weights
    if (events := data.row_values.get("event")) is not None:
        tie_breaker = np.where(events, 1.0, -1.0) * (1 if tie_breaker is None else tie_breaker)
    order = compute_canonical_order(encoded, data.target, data.groups, data.times, tie_breaker)
    if is_final:
        order = shuffle_rows(order, data.groups, rng)
    weights = None if data.weights is None else normalize_weights(data.weights[order])
    return _RowLayout(data.row_indices, order, weights)


def _build_target(
    data: Dataset, layout: _RowLayout, options: Options, provenance: SampleProvenance
) -> tuple[Target, OutputMapping]:
    """Standardize y in the order of `layout`, and warn of outliers in a numeric y."""
    can_reduce = _is_calibrated(options)
    has_classes = data.target.classes is not None
    scaled = standardize_target(data.target, layout.order, layout.weights, can_reduce=can_reduce)
    if not has_classes:
        if not provenance.has_warned and data.durations is None:
            warn_of_outliers(data, scaled.values, layout.order, layout.weights, provenance)
        by_variance = options.output_weights == "variance"
        scaled = weight_outputs(scaled, by_variance=by_variance, can_reduce=can_reduce)
    target = Target(
        values=scaled.values,
        variance=scaled.variance,
        is_binary=has_classes and scaled.values.shape[1] == 1,
        replicate_variance=0.0,
        truncated_variance=scaled.truncated_variance,
    )
    return target, scaled.outputs


def _check_replicate_count(replicates: Replicates, options: Options) -> None:
    """Raise ValueError if too few rows remain after `replicates` are merged."""
    merged_count, min_rows = len(replicates.representative_rows), get_min_row_count(options)
    if merged_count < min_rows:
        raise ValueError(
            f"At least {min_rows} rows are needed, but the data has {merged_count} once replicated "
            "runs are merged."
        )


def _list_replicate_rows(data: Dataset, replicates: Replicates) -> ReplicateRows:
    input_rows = convert_to_input_indices(np.arange(data.row_count), data.row_indices)
    representatives = input_rows[replicates.representative_rows[replicates.set_indices]]
    return ReplicateRows(input_rows, data.weights, representatives)


def _merge_replicates(
    data: Dataset,
    encoded: EncodedColumns,
    replicates: Replicates,
    trends: Trends,
    layout: _RowLayout,
    target: Target,
    rng: np.random.Generator,
) -> tuple[_RowLayout, Target]:
    """Return the `layout` and `target` of a table with one row per set of `replicates`.

    `encoded` holds only the representative rows.
    """
    set_indices = replicates.set_indices[layout.order]
    means, counts, within_variance = average_replicates(target.values, set_indices, layout.weights)
    weights = None if layout.weights is None else np.bincount(set_indices, layout.weights) / counts

    sort_key = data.target.take_rows(replicates.representative_rows)
    is_time_inferred = data.is_time_auto and is_time_order_plausible(
        encoded,
        sort_key,
        None,
        trends,
        may_have_schedule=not has_irregular_runs(replicates.set_indices),
    )
    if not replicates.is_exact:
        # Single precision keeps equal means tied, whatever the units of y.
        sort_key = RawTarget(means.T.astype(np.float32))
    order = shuffle_rows(compute_canonical_order(encoded, sort_key, None), None, rng)

    merged_layout = _RowLayout(
        input_indices=convert_to_input_indices(replicates.representative_rows, data.row_indices),
        order=order,
        weights=None if weights is None else normalize_weights(weights[order]),
        is_time_inferred=is_time_inferred,
        replicate_counts=counts[order],
    )
    replicate_variance = 0.0 if replicates.is_exact else within_variance
    merged_target = replace(target, values=means[order], replicate_variance=replicate_variance)
    return merged_layout, merged_target


def _build_row_structure(
    data: Dataset, layout: _RowLayout, features: Features, lattice_kind: LatticeKind | None
) -> RowStructure:
    """Return the groups and times of `data`, in the order of `layout`."""
    order = layout.order
    times = np.arange(len(order)) if layout.is_time_inferred else data.times
    if times is not None:
        times = np.column_stack([times[order], _assign_series(data, times, order, features)])
    return RowStructure(
        groups=None if data.groups is None else number_runs(data.groups[order]),
        times=times,
        is_time_inferred=layout.is_time_inferred,
        lattice_kind=lattice_kind,
        replicate_counts=layout.replicate_counts,
        weights=layout.weights,
        source_indices=convert_to_input_indices(order, layout.input_indices),
        source_row_count=data.row_count,
        coordinates=None if data.coordinates is None else data.coordinates[order],
    )


def _assign_series(
    data: Dataset, times: NDArray[np.int64], order: NDArray[np.int64], features: Features
) -> NDArray[np.integer]:
    """Return the series of each row in `order`: from a lattice, a column, or the input order."""
    if (series := data.row_values.get("series")) is not None:
        return series[order]
    key = find_series_key(features.values, times[order]) if data.groups is None else None
    return assign_series_indices(times)[order] if key is None else key


def _attach_censoring(table: Table, data: Dataset, order: NDArray[np.int64]) -> Table:
    """Return `table` with the durations and events of `data`, and one hazard for all rows."""
    table = table.replace_row_structure(
        durations=np.asarray(data.durations)[order],
        events=data.row_values["event"][order],
        sample_weights=table.rows.weights,
    )
    return linearize_table(table, np.zeros(table.row_count))


def _is_calibrated(options: Options) -> bool:
    return options.method == "calibrated"


def _is_rank_encoded(options: Options) -> bool:
    return _is_calibrated(options) and bool(options.rescale)
