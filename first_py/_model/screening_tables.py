"""The basis functions that a screen tries in each column, and their moments in a sample."""

from functools import cache, partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from first_py._kernels.histogram import BIN_COUNT, COARSE_BIN_COUNT
from first_py._model.basis import MISSING_BIN, get_basis_dictionary
from first_py._model.binning import LEVEL_BINS, SECONDS_PER_VALUE, BinnedColumns
from first_py._model.design_matrix import as_read_only
from first_py._model.hyperparameters import MAX_PRODUCT_RESOLUTION
from first_py._parallel import LOCAL_ONLY, parallel_map

# A multiple of the tile sizes of BLAS, so that splitting the product changes no bit.
_PROFILES_PER_TASK = 1536


class _BasisSubset(NamedTuple):
    """Some functions of the dictionary, with their `values` of shape (functions, bins).

    `increments` and `supports` are as `find_best_in_families` takes them.
    """

    basis_indices: NDArray[np.int64]
    values: NDArray[np.float32]
    squares: NDArray[np.float32]
    costs: NDArray[np.float32]
    resolutions: NDArray[np.int64]
    families: NDArray[np.int64]
    increments: NDArray[np.float32]
    supports: NDArray[np.int64]


class UnivariateTables(NamedTuple):
    """The arguments of `find_best_in_families` for the ordered or the categorical columns."""

    profiles: NDArray[np.int64]
    column_costs: NDArray[np.float32]
    ordered_bin_count: int
    basis_indices: NDArray[np.int64]
    increments: NDArray[np.float32]
    supports: NDArray[np.int64]
    gain_scales: NDArray[np.float32]
    costs: NDArray[np.float32]
    families: NDArray[np.int64]


class ProductTables(NamedTuple):
    """The same for `find_best_products`. A cost is infinite where a function does not apply."""

    profiles: NDArray[np.int64]
    column_costs: NDArray[np.float32]
    basis_indices: NDArray[np.int64]
    functions: NDArray[np.float32]
    means: NDArray[np.float32]
    costs: NDArray[np.float32]


@cache
def count_families() -> int:
    """Return the number of options that a univariate screen gives each column."""
    return int(get_basis_dictionary().families[-1])


@cache
def _build_basis_subset(is_ordered: bool, max_resolution: int, is_coarse: bool) -> _BasisSubset:
    """Return the functions up to `max_resolution`, which for a level is its rank by frequency."""
    dictionary = get_basis_dictionary()
    if is_ordered:
        indices = np.flatnonzero(
            dictionary.resolutions[: dictionary.ordered_count] <= max_resolution
        )
        resolutions, families = dictionary.resolutions[indices], dictionary.families[indices]
    else:
        indices = dictionary.ordered_count + LEVEL_BINS[:max_resolution]
        resolutions = np.arange(1, max_resolution + 1)
        families = resolutions % count_families()  # so that several levels are proposed at once
    values = dictionary.midpoint_values[indices]
    increments = _compute_outward_increments(values) if is_ordered else values
    is_nonzero = np.count_nonzero(increments.reshape(len(indices), -1, 4), axis=2) > 0
    starts, stops = 4 * is_nonzero.argmax(1), BIN_COUNT - 4 * is_nonzero[:, ::-1].argmax(1)
    if is_coarse:
        by_coarse_bin = values.reshape(len(indices), COARSE_BIN_COUNT, -1)
        values = by_coarse_bin.mean(axis=2) if is_ordered else by_coarse_bin[:, :, 0]
    return _BasisSubset(
        as_read_only(indices, np.int64),
        as_read_only(values, np.float32),
        np.square(values, dtype=np.float32),
        as_read_only(-np.log(dictionary.alpha_weights[indices]), np.float32),
        resolutions,
        as_read_only(families, np.int64),
        as_read_only(increments, np.float32),
        as_read_only(np.column_stack([starts, stops]), np.int64),
    )


def _compute_outward_increments(values: NDArray) -> NDArray[np.float32]:
    """Return each bin's value less that of the next bin toward the median, where all are 0."""
    increments, median = values.copy(), MISSING_BIN // 2
    increments[:, :median] -= values[:, 1 : median + 1]
    increments[:, median + 1 : MISSING_BIN] -= values[:, median : MISSING_BIN - 1]
    return increments


def get_screening_tables(bins: BinnedColumns, *, is_coarse: bool) -> list:
    """Return the `ProductTables` if `is_coarse`, or else the `UnivariateTables`, of each kind."""
    if is_coarse not in bins.screening_tables:
        kinds = [kind for kind in (True, False) if (bins.is_ordered == kind).any()]
        bins.screening_tables[is_coarse] = [_build_tables(bins, kind, is_coarse) for kind in kinds]
    return bins.screening_tables[is_coarse]


def _build_tables(
    bins: BinnedColumns, is_ordered: bool, is_coarse: bool
) -> UnivariateTables | ProductTables:
    # Each level has an alpha weight of 1, so the total counts the levels to try.
    resolutions = bins.max_resolutions if is_ordered else bins.total_alpha_weights
    is_of_kind = bins.is_ordered == is_ordered
    coarse_limit = MAX_PRODUCT_RESOLUTION if is_ordered else COARSE_BIN_COUNT
    limit = min(
        max(int(resolutions[is_of_kind].max()), 1), coarse_limit if is_coarse else BIN_COUNT
    )
    basis = _build_basis_subset(is_ordered, limit, is_coarse)
    columns, profile_of_column = bins.profiles
    is_profile_of_kind = is_of_kind[columns]
    profiles = np.where(is_of_kind, is_profile_of_kind.cumsum()[profile_of_column] - 1, -1)
    columns = columns[is_profile_of_kind]
    blocks = [
        columns[i : i + _PROFILES_PER_TASK] for i in range(0, len(columns), _PROFILES_PER_TASK)
    ]
    seconds = SECONDS_PER_VALUE / 8 * basis.values.size * len(columns)
    compute = partial(_compute_moments, basis, resolutions, is_coarse)
    parts = parallel_map(compute, bins, blocks, seconds=seconds, min_remote_seconds=LOCAL_ONLY)
    moments = [as_read_only(np.concatenate(p), np.float32) for p in zip(*parts, strict=True)]
    by_column = (
        as_read_only(profiles, np.int64),
        as_read_only(np.log(bins.total_alpha_weights), np.float32),
    )
    if is_coarse:
        return ProductTables(*by_column, basis.basis_indices, basis.values, *moments)
    return UnivariateTables(
        *by_column,
        MISSING_BIN * is_ordered,
        basis.basis_indices,
        basis.increments,
        basis.supports,
        moments[0],
        basis.costs,
        basis.families,
    )


def _compute_moments(
    basis: _BasisSubset,
    resolutions: NDArray,
    is_coarse: bool,
    bins: BinnedColumns,
    columns: NDArray,
) -> tuple[NDArray, ...]:
    """Return the means and the costs if `is_coarse`, or else the gain scales, for `columns`."""
    frequencies = bins.bin_frequencies[columns]
    if is_coarse:
        frequencies = frequencies.reshape(len(columns), COARSE_BIN_COUNT, -1).sum(axis=2)
    means, squares = frequencies @ basis.values.T, frequencies @ basis.squares.T
    variances = squares - means * means
    is_allowed = (basis.resolutions <= resolutions[columns, None]) & (variances > 1e-5 * squares)
    if is_coarse:
        return means, np.where(is_allowed, basis.costs, np.float32(np.inf))
    return (is_allowed / (2 * bins.row_count * variances + np.float32(1e-30)),)
