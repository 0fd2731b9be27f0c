"""The last pass over the encoded columns: row order, missing values and distance weights."""

import numpy as np
from numpy.typing import NDArray

from first_py._data.blocks import process_blocks
from first_py._data.encoding import EncodedColumns

# Squared distances, comparable to the mean of 2 between random values of a standardized column.
# Between two levels under one-hot coding.
LEVEL_DISTANCE = 2.0
# Between the levels of a binary column coded as +1 and -1.
TWO_LEVEL_DISTANCE = 4.0
# Between a missing value and the column's maximum.
MISSING_DISTANCE = 2.0
# With rescale=False, the largest ratio between the standard deviations of two columns.
_MAX_SCALE_RATIO = 1e12


def finalize_columns(
    encoded: EncodedColumns, order: NDArray[np.int64]
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Permute the rows of `encoded` by `order` and replace missing values by sentinels, in place.

    Returns
    -------
    variances
        Of each column's non-missing values, with divisor n. They are summed in the new order, so
        they do not depend on the input order.
    missing_sentinels
        As in `Features`.
    """
    values, metadata = encoded.values, encoded.metadata
    variances = np.empty(len(values))
    missing_sentinels = np.full(len(values), np.inf)

    def finalize_block(columns: slice) -> None:
        block = values[columns].take(order, axis=1, mode="wrap")  # This mode skips a bounds check.
        if metadata["has_missing"][columns].any():
            is_integer = metadata["is_integer"][columns]
            variances[columns], missing_sentinels[columns] = _fill_missing(block, is_integer)
        else:
            variances[columns] = _compute_variances(block, len(order))
        values[columns] = block

    process_blocks(finalize_block, len(values), len(order))
    return variances, missing_sentinels


def compute_standardizing_weights(
    metadata: NDArray[np.void], variances: NDArray[np.float64], is_rank_encoded: bool
) -> NDArray[np.float32]:
    """Return distance weights that scale the `variances` of the ordered columns to 1."""
    level_counts = metadata["level_count"]
    weights = np.where(level_counts > 0, LEVEL_DISTANCE, 1 / variances)
    is_binary = level_counts == 2 if is_rank_encoded else metadata["is_boolean"]
    weights[is_binary] = TWO_LEVEL_DISTANCE
    return weights.astype(np.float32)


def compute_unit_preserving_weights(
    metadata: NDArray[np.void], variances: NDArray[np.float64], input_names: tuple[str, ...]
) -> NDArray[np.float32]:
    """Return distance weights that restore the user's units, which `metadata` records.

    All share one power-of-two factor, which centers them in the range of float32.
    """
    if not len(metadata):
        return np.empty(0, np.float32)
    is_unordered = metadata["level_count"] > 0
    log_scales = np.log2(metadata["unit"]) + np.where(is_unordered, 0.0, np.log2(variances) / 2)
    smallest, largest = log_scales.argmin(), log_scales.argmax()
    if log_scales[largest] - log_scales[smallest] > np.log2(_MAX_SCALE_RATIO):
        largest_name = input_names[metadata["input_index"][largest]]
        smallest_name = input_names[metadata["input_index"][smallest]]
        raise ValueError(
            f"With rescale=False, column {largest_name!r} spreads over {_MAX_SCALE_RATIO:.0e} "
            f"times as far as column {smallest_name!r}, which would not affect any distance. "
            "Change their units, or pass rescale=True."
        )
    units = np.ldexp(metadata["unit"], -round((log_scales[largest] + log_scales[smallest]) / 2))
    distances = np.where(is_unordered & ~metadata["is_boolean"], LEVEL_DISTANCE, 1.0)
    return (distances * units**2).astype(np.float32)


def _compute_variances(
    block: NDArray[np.floating], counts: int | NDArray[np.intp]
) -> NDArray[np.float64]:
    """Return the variance of each column of `block`, which has `counts` values and zero padding."""
    # One pass is stable: columns are centered on the median, within one SD of the mean.
    values = block.astype(np.float64, copy=False)
    return np.einsum("ij,ij->i", values, values) / counts - (values.sum(axis=1) / counts) ** 2


def _fill_missing(
    block: NDArray[np.floating], is_integer: NDArray[np.bool_]
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Replace infinity in `block` by a sentinel, and return the variances and the sentinels.

    The sentinel is an integer in the columns in the mask `is_integer`.
    """
    is_missing = np.isinf(block)
    missing_counts = np.count_nonzero(is_missing, axis=1)
    np.putmask(block, is_missing, 0)  # This is the median, so the maximum is unchanged.
    variances = _compute_variances(block, block.shape[1] - missing_counts)
    offsets = np.sqrt(MISSING_DISTANCE * variances)
    offsets = np.where(is_integer, np.maximum(np.rint(offsets), 1), offsets)
    sentinels = (block.max(axis=1) + offsets).astype(block.dtype)
    np.copyto(block, sentinels[:, None], where=is_missing)
    return variances, np.where(missing_counts > 0, sentinels, np.inf)
