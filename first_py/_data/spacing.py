"""Affine encoding of numeric columns: to integers if they lie on a grid, otherwise to order 1.

Integers keep equal gaps exactly equal, so that tied distances stay tied in float32.
"""

import numpy as np
from numpy.typing import NDArray

from first_py._data.blocks import is_integer, is_true_in_all_rows, select_columns
from first_py._kernels.grid_steps import find_grid_steps

type Floats = NDArray[np.float64]

# float32 represents every integer up to this magnitude.
_MAX_FLOAT32_INTEGER = 2**24
_MAX_FLOAT64_EXPONENT = 1023
# This many consecutive values are tested for a grid before the entire column is sorted.
_PREFILTER_VALUE_COUNT = 16
# The rounding error of a difference, relative to the largest magnitude in its column.
_FLOAT32_TOLERANCE = 2 * float(np.finfo(np.float32).eps)
_FLOAT64_TOLERANCE = 2 * float(np.finfo(np.float64).eps)
# The tolerance, in a range of about 1, for earlier arithmetic such as the user's standardization.
_ARITHMETIC_TOLERANCE = 2.0**-43


def compute_binary_scales(minima: NDArray, maxima: NDArray) -> Floats:
    """Return the powers of two that scale ``maxima - minima`` into [2, 4), without rounding."""
    exponents = np.frexp(maxima / 2 - minima / 2)[1]
    return np.ldexp(1.0, np.minimum(1 - exponents, _MAX_FLOAT64_EXPONENT))


def center_and_scale(
    block: Floats, minima: Floats, maxima: Floats, is_missing: NDArray[np.bool_] | None
) -> tuple[Floats, NDArray[np.bool_]]:
    """Center each column of `block` on its median and scale it, in place.

    `minima` and `maxima` are the extremes of each column. Entries in the mask `is_missing` receive
    arbitrary values. Only order statistics are used, so the row order has no effect on any bit.

    Returns
    -------
    units
        The size of one encoded unit in the original units.
    is_on_grid
        Which columns are now integers.
    """
    if is_missing is not None:
        # Alternating between the extremes changes neither the median nor the grid.
        extremes = np.where(is_missing.cumsum(axis=1) & 1, minima[:, None], maxima[:, None])
        np.copyto(block, extremes, where=is_missing)
    scales = compute_binary_scales(minima, maxima)
    tolerances = _compute_tolerances(block, np.maximum(maxima, -minima), scales)
    block *= scales[:, None]
    central_values = _select_values_from_median(block)
    block -= central_values[:, :1]
    # A continuous column fails on these few values, and is never sorted.
    central_gaps = central_values[:, 1:] - central_values[:, :-1]
    is_on_grid = _find_common_divisors(central_gaps, tolerances) > 0
    steps = np.ones(len(block))
    if is_on_grid.any():
        steps[is_on_grid] = _fit_grids(select_columns(block, is_on_grid), tolerances[is_on_grid])
        is_on_grid &= steps > 0
        steps[~is_on_grid] = 1.0
        block /= steps[:, None]
        np.rint(block, out=block, where=is_on_grid[:, None])
    block += 0.0  # This replaces -0.0, which has a different hash.
    return steps / scales, is_on_grid


def _compute_tolerances(block: Floats, magnitudes: Floats, scales: Floats) -> Floats:
    """Return the rounding error of a gap in each column of `block`, after scaling by `scales`.

    `magnitudes` are the largest absolute values. Precision is inferred from the values and not
    from the dtype, because float32 data is often cast to float64 beforehand.
    """
    with np.errstate(over="ignore"):
        is_float32 = is_true_in_all_rows(lambda values: values.astype(np.float32) == values, block)
    if is_float32.any():
        is_exact = is_true_in_all_rows(is_integer, block) & (magnitudes <= _MAX_FLOAT32_INTEGER)
        is_float32 &= ~is_exact
    relative_errors = np.where(is_float32, _FLOAT32_TOLERANCE, _FLOAT64_TOLERANCE)
    return magnitudes * scales * relative_errors + _ARITHMETIC_TOLERANCE


def _select_values_from_median(block: Floats) -> Floats:
    """Return up to `_PREFILTER_VALUE_COUNT` order statistics of `block`, from the median up."""
    middle = block.shape[1] // 2
    upper_half = np.partition(block, middle)[:, middle:]
    if upper_half.shape[1] > _PREFILTER_VALUE_COUNT:
        upper_half.partition(_PREFILTER_VALUE_COUNT)
    return np.sort(upper_half[:, :_PREFILTER_VALUE_COUNT])


def _find_common_divisors(gaps: Floats, tolerances: Floats) -> Floats:
    """Return each column's greatest common divisor of `gaps`, or 0. This sorts `gaps` in place."""
    gaps.sort()
    divisors = np.empty(len(gaps))
    find_grid_steps(gaps, tolerances, divisors)
    return divisors


def _fit_grids(block: Floats, tolerances: Floats) -> Floats:
    """Return the step of the grid that contains each centered column of `block`, or 0."""
    sorted_values = np.sort(block)
    gaps = np.diff(sorted_values)
    divisors = _find_common_divisors(gaps, tolerances)
    has_divisor = divisors > 0
    gaps /= np.where(has_divisor, divisors, 1.0)[:, None]
    step_counts = np.maximum(np.rint(gaps, out=gaps).sum(axis=1), 1)
    del gaps
    steps = (sorted_values[:, -1] - sorted_values[:, 0]) / step_counts
    # Gaps that are each within tolerance can still accumulate an offset from the grid.
    sorted_values /= steps[:, None]
    sorted_values -= np.rint(sorted_values)
    max_offsets = np.abs(sorted_values, out=sorted_values).max(axis=1) * steps
    is_valid = has_divisor & (step_counts < _MAX_FLOAT32_INTEGER) & (max_offsets <= 2 * tolerances)
    return np.where(is_valid, steps, 0.0)
