"""Projections on the indicators of a partition of the rows, such as the levels of a category.

`codes` has each row's level, and `directions` its entry in the unit vector of that level.
"""

from numpy.typing import NDArray

from first_py._kernels.jit import inlined, kernel


@inlined
def _sum_by_level(series: NDArray, codes: NDArray, directions: NDArray, sums: NDArray) -> None:
    for level in range(len(sums)):
        sums[level] = 0.0
    for row in range(len(series)):
        sums[codes[row]] += directions[row] * series[row]


@kernel
def compute_level_loadings(
    values: NDArray, indices: NDArray, codes: NDArray, directions: NDArray, loadings: NDArray
) -> None:
    """Fill `loadings` with the products of ``values[indices]`` and the levels' unit vectors."""
    for index in range(len(indices)):
        _sum_by_level(values[indices[index]], codes, directions, loadings[index])


@kernel
def subtract_level_means(
    values: NDArray, codes: NDArray, directions: NDArray, scratch: NDArray
) -> None:
    """Subtract from each series of `values` its projection. `scratch` has one entry per level."""
    for series in values:
        _sum_by_level(series, codes, directions, scratch)
        for row in range(len(series)):
            series[row] -= directions[row] * scratch[codes[row]]
