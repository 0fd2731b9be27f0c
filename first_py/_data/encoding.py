"""Encoding each column of X as ranks, scaled numbers or level codes, in the input row order.

No floating-point sum runs over rows, so permuting the rows permutes the result bit for bit.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from first_py._data.blocks import is_integer, is_true_in_all_rows, process_blocks, select_columns
from first_py._data.columns import ColumnKind, make_infinity_error
from first_py._data.hashing import Hashes, hash_rows
from first_py._data.inputs import Inputs, RowIndices, describe_column
from first_py._data.labels import compact_codes
from first_py._data.ranks import replace_by_ranks, replace_decimals_by_ranks
from first_py._data.spacing import center_and_scale
from first_py._kernels.sorting import sort_with_ties

# In fewer rows, distinct integers are too common to suggest an ID column.
_MIN_ROWS_FOR_ID_CHECK = 10
# A dense ID spans less than this many times the row count, so half of its rows may be filtered out.
_MAX_ID_SPAN_RATIO = 2

_METADATA_DTYPE = np.dtype(
    [
        ("input_index", np.intp),  # the column's index in X
        ("is_usable", bool),  # neither constant nor a unique label
        ("level_count", np.int32),  # 0 if ordered
        ("unit", np.float64),  # one encoded unit, in the user's units
        ("ranked_count", np.int64),  # the number of ranked values; 0 if not rank-encoded
        ("is_integer", bool),  # encoded as ranks or as grid indices
        ("is_boolean", bool),  # booleans, or the numbers 0 and 1
        ("has_missing", bool),  # ordered, with missing values
        ("is_unique", bool),  # known to have no ties
        ("is_dense_id", bool),  # distinct integers in a narrow range, in any order
        ("is_increasing_id", bool),  # strictly increasing integers
    ],
    align=True,
)


@dataclass(frozen=True)
class EncodedColumns:
    """The usable columns of X, which later steps modify in place.

    Attributes
    ----------
    values
        Shape (columns, rows). Infinity encodes a missing value in an ordered column.
    metadata
        Shape (columns,), with the fields of `_METADATA_DTYPE`.
    """

    values: NDArray[np.floating]
    metadata: NDArray[np.void]

    @cached_property
    def ordered_hashes(self) -> Hashes:
        """`hash_rows` of the ordered columns, which is valid until the rows are permuted."""
        return hash_rows(self.values, np.flatnonzero(self.metadata["level_count"] == 0))


def encode_columns(
    inputs: Inputs,
    row_indices: RowIndices,
    column_indices: NDArray[np.intp] | None,
    *,
    use_ranks: bool,
    dtype: type[np.floating],
) -> EncodedColumns:
    """Encode `inputs` as an array of `dtype`, and drop the unusable columns.

    `row_indices` and `column_indices` are increasing, or None for all. Ordered columns become
    ranks if `use_ranks`, and otherwise keep their spacing.
    """
    row_count = inputs.row_count if row_indices is None else len(row_indices)
    if column_indices is None:
        column_indices = np.arange(len(inputs.names))
    values = np.empty((len(column_indices), row_count), dtype)
    metadata = np.zeros(len(values), _METADATA_DTYPE)
    metadata["input_index"] = column_indices
    metadata["unit"] = 1.0
    kinds = inputs.kinds[column_indices]
    ordered_columns = np.flatnonzero(kinds < ColumnKind.BOOLEAN)

    def encode_block(block_slice: slice) -> None:
        columns = ordered_columns[block_slice]
        block = inputs.read_block(column_indices[columns], row_indices)
        block_metadata = metadata[columns]
        _encode_ordered_block(block, block_metadata, inputs, use_ranks)
        values[columns] = block
        metadata[columns] = block_metadata

    process_blocks(encode_block, len(ordered_columns), row_count)
    for column in np.flatnonzero(kinds >= ColumnKind.BOOLEAN).tolist():
        codes = inputs.codes[column_indices[column]]
        codes = codes if row_indices is None else codes[row_indices]
        values[column], level_count = compact_codes(codes)
        metadata["level_count"][column] = level_count
        metadata["is_usable"][column] = 1 < level_count < row_count
        metadata["is_boolean"][column] = kinds[column] == ColumnKind.BOOLEAN
    return _drop_unusable_columns(values, metadata)


def _drop_unusable_columns(
    values: NDArray[np.floating], metadata: NDArray[np.void]
) -> EncodedColumns:
    """Move the usable columns to the front of `values`, in place because it may be very large."""
    usable_columns = np.flatnonzero(metadata["is_usable"])
    if len(usable_columns) == len(values):
        return EncodedColumns(values, metadata)
    for new_index, old_index in enumerate(usable_columns):
        values[new_index] = values[old_index]
    return EncodedColumns(values[: len(usable_columns)], metadata[usable_columns])


def _encode_ordered_block(
    block: NDArray[np.float64], metadata: NDArray[np.void], inputs: Inputs, use_ranks: bool
) -> None:
    """Encode a `block` of ordered columns of `inputs` and fill in their `metadata`, in place."""
    minima, maxima, is_missing = _compute_ranges(block, metadata, inputs)
    is_complete = ~metadata["has_missing"]
    is_varying = minima < maxima
    is_number = inputs.kinds[metadata["input_index"]] == ColumnKind.NUMBER
    _mark_id_columns(block, metadata, minima, maxima, is_number & is_complete, inputs.sampling_rate)

    has_two_values = is_varying & is_true_in_all_rows(_is_extreme_or_nan, block, minima, maxima)
    metadata["is_boolean"] = has_two_values & is_number & (minima == 0) & (maxima == 1)
    # Every pair of values has the same ranks, but the user's units distinguish pairs.
    is_binary = is_complete & (has_two_values if use_ranks else metadata["is_boolean"])
    is_binary |= ~is_complete & (minima == maxima)  # The levels are "present" and "missing".
    metadata["is_usable"] = is_varying | is_binary
    if is_binary.any():
        block[is_binary] = select_columns(block, is_binary) == maxima[is_binary, None]
        metadata["level_count"][is_binary] = 2

    is_ordinal = is_varying & ~is_binary
    block[~metadata["is_usable"]] = 0  # A large constant would overflow single precision.
    metadata["has_missing"] &= is_ordinal
    if use_ranks:
        metadata["is_integer"] = is_ordinal
        is_ranked, metadata["is_unique"] = replace_decimals_by_ranks(
            block, minima, maxima, is_ordinal & is_complete
        )
        metadata["ranked_count"][is_ranked] = block.shape[1]
        is_ordinal &= ~is_ranked
    if not is_ordinal.any():
        return
    ordinal_block = select_columns(block, is_ordinal)
    is_missing = None if is_missing is None else select_columns(is_missing, is_ordinal)
    if use_ranks:
        ranked_counts, is_unique = _rank_block(ordinal_block, is_missing)
        metadata["ranked_count"][is_ordinal] = ranked_counts
        metadata["is_unique"][is_ordinal] = is_unique
    else:
        units, is_on_grid = center_and_scale(
            ordinal_block, minima[is_ordinal], maxima[is_ordinal], is_missing
        )
        metadata["unit"][is_ordinal] = units
        metadata["is_integer"][is_ordinal] = is_on_grid
    if is_missing is not None:
        np.putmask(ordinal_block, is_missing, np.inf)
    if ordinal_block is not block:
        block[is_ordinal] = ordinal_block


def _compute_ranges(
    block: NDArray[np.float64], metadata: NDArray[np.void], inputs: Inputs
) -> tuple[NDArray[np.float64], NDArray[np.float64], NDArray[np.bool_] | None]:
    """Return the column minima and maxima of `block`, and its NaN mask or None if it has no NaN.

    The extremes of an all-NaN column are NaN. This sets "has_missing" in `metadata`, and raises
    ValueError for an infinite value.
    """
    minima, maxima = block.min(axis=1), block.max(axis=1)
    if np.isfinite(minima).all() and np.isfinite(maxima).all():
        return minima, maxima, None
    metadata["has_missing"] = np.isnan(minima)
    minima, maxima = np.fmin.reduce(block, axis=1), np.fmax.reduce(block, axis=1)
    has_infinity = np.isinf(minima) | np.isinf(maxima)
    if has_infinity.any():
        name = inputs.names[metadata["input_index"][has_infinity.argmax()]]
        raise make_infinity_error(describe_column(name))
    return minima, maxima, np.isnan(block)


def _is_extreme_or_nan(values: NDArray, minima: NDArray, maxima: NDArray) -> NDArray[np.bool_]:
    return ~((values > minima) & (values < maxima))


def _rank_block(
    block: NDArray[np.float64], is_missing: NDArray[np.bool_] | None
) -> tuple[NDArray[np.intp], NDArray[np.bool_]]:
    """Rank `block` in place. Return each column's non-missing count, and whether it has no ties."""
    present_counts = np.full(len(block), block.shape[1])
    if is_missing is not None:
        np.putmask(block, is_missing, np.inf)
        present_counts -= np.count_nonzero(is_missing, axis=1)
    return present_counts, replace_by_ranks(block, present_counts)


def _mark_id_columns(
    block: NDArray[np.float64],
    metadata: NDArray[np.void],
    minima: NDArray[np.float64],
    maxima: NDArray[np.float64],
    is_candidate: NDArray[np.bool_],
    sampling_rate: float,
) -> None:
    """Set the ID flags in `metadata`, for the columns of `block` in the mask `is_candidate`."""
    row_count = block.shape[1]
    is_candidate = is_candidate & (maxima >= minima + (row_count - 1))
    if row_count < _MIN_ROWS_FOR_ID_CHECK or not is_candidate.any():
        return
    for column in np.flatnonzero(is_candidate & is_true_in_all_rows(is_integer, block)):
        values = block[column]
        metadata["is_increasing_id"][column] = (values[1:] > values[:-1]).all()
        if maxima[column] < minima[column] + _MAX_ID_SPAN_RATIO * row_count / sampling_rate:
            metadata["is_dense_id"][column] = not sort_with_ties(values)[1].any()
