"""Building the `Features` of a table from its encoded columns."""

from collections import defaultdict
from itertools import compress

import numpy as np
from numpy.typing import NDArray

from first_py._data.columns import ColumnKind
from first_py._data.distance_weights import (
    compute_standardizing_weights,
    compute_unit_preserving_weights,
    finalize_columns,
)
from first_py._data.encoding import EncodedColumns
from first_py._data.reader import Dataset
from first_py._data.table import Features
from first_py._data.time_columns import find_time_columns


def find_id_columns(encoded: EncodedColumns) -> set[int]:
    """Return the indices in X of the `encoded` columns that look like row counters."""
    metadata = encoded.metadata
    is_id = metadata["is_dense_id"] | metadata["is_increasing_id"]
    return set(metadata["input_index"][is_id].tolist())


def build_features(
    data: Dataset,
    encoded: EncodedColumns,
    order: NDArray[np.int64],
    id_columns: set[int],
    column_indices: NDArray[np.intp] | None,
    *,
    rescale: bool,
    use_ranks: bool,
) -> Features:
    """Permute the rows of `encoded` by `order`, in place, and wrap its values as `Features`.

    `id_columns` and `column_indices` are indices in X: of the row counters, and of the columns that
    passed the screen of a sparse matrix, if there was one.
    """
    time_columns = find_time_columns(data, encoded)
    variances, missing_sentinels = finalize_columns(encoded, order)
    metadata, names = encoded.metadata, data.inputs.names
    if rescale:
        weights = compute_standardizing_weights(metadata, variances, use_ranks)
    else:
        weights = compute_unit_preserving_weights(metadata, variances, names)
    return Features(
        names=tuple(data.factors),
        factor_columns=_map_factor_columns(data.factors, metadata["input_index"]),
        values=encoded.values,
        distance_weights=weights,
        level_counts=metadata["level_count"].copy(),
        missing_sentinels=missing_sentinels,
        ranked_counts=metadata["ranked_count"].copy(),
        id_factors=frozenset(
            factor
            for factor, columns in enumerate(data.factors.values())
            if len(columns) == 1 and columns[0] in id_columns
        ),
        encoded_fraction=1.0 if column_indices is None else len(column_indices) / len(names),
        ignored_columns=_list_ignored_columns(data, metadata["input_index"], column_indices),
        time_columns=time_columns,
    )


def _list_ignored_columns(
    data: Dataset, usable_indices: NDArray[np.intp], screened_indices: NDArray[np.intp] | None
) -> dict[str, tuple[str, ...]]:
    """Return `Features.ignored_columns`, given the indices in X that passed each step."""
    inputs, rows = data.inputs, slice(None) if data.row_indices is None else data.row_indices
    candidates = np.arange(len(inputs.names)) if screened_indices is None else screened_indices
    suffix = " in the sample" if inputs.sampling_rate < 1 else ""
    names_by_reason = defaultdict(list)
    if len(usable_indices) < len(candidates):
        for index in np.setdiff1d(candidates, usable_indices).tolist():
            reason = "constant or all missing"
            if inputs.kinds[index] >= ColumnKind.BOOLEAN and np.ptp(inputs.codes[index][rows]):
                reason = "a different label in each row"
            names_by_reason[reason + suffix].append(inputs.names[index])
    if screened_indices is not None:
        is_screened_out = np.ones(len(inputs.names), bool)
        is_screened_out[screened_indices] = False
        names_by_reason["screened out"] = list(compress(inputs.names, is_screened_out.tolist()))
    return {reason: tuple(names) for reason, names in names_by_reason.items() if names}


def _map_factor_columns(
    factors: dict[str, tuple[int, ...]], input_indices: NDArray[np.intp]
) -> tuple[tuple[int, ...], ...]:
    """Map the columns of `factors` from indices in X to indices in `input_indices`, if present."""
    encoded_index = {index: column for column, index in enumerate(input_indices.tolist())}
    return tuple(
        tuple([encoded_index[index] for index in indices if index in encoded_index])
        for indices in factors.values()
    )
