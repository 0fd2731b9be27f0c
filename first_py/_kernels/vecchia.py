"""The prediction of each row of a spatial field from its neighbors, in Vecchia's approximation.

Each row needs the Cholesky factor of a small covariance matrix. A batch of rows is factored at
once, with the row as the innermost index, so that every loop is a vector loop.
"""

import numpy as np
from numpy.typing import NDArray

from first_py._kernels.jit import inlined, summing_kernel

# The rows of a batch, whose matrices then fit the L2 cache.
BATCH_SIZE = 32
# A larger exponent would give subnormal numbers, which are slow.
_MAX_EXPONENT = 50.0


@inlined
def _compute_decay(exponent: float) -> float:
    """Return exp(-`exponent`) by arithmetic alone, since LLVM cannot vectorize a call to exp."""
    x = exponent / -1024
    value = 1 + x * (1 + x * (1 / 2 + x * (1 / 6 + x * (1 / 24 + x * (1 / 120 + x / 720)))))
    for _ in range(10):
        value *= value
    return value


@summing_kernel
def compute_vecchia_coefficients(
    points: NDArray,
    members: NDArray,
    field_range: float,
    smoothness: float,
    noise_ratio: float,
    batch_points: NDArray,
    factors: NDArray,
    coefficients: NDArray,
) -> None:
    """Fill `coefficients` with those of the `members` in a row's standardized prediction error.

    Parameters
    ----------
    points
        Shape (points, 2 or 3).
    members, coefficients
        Shape (rows, size): the indices in `points` of a row and its neighbors, or -1 for none.
    field_range, smoothness
        The Matérn parameters. `smoothness` is 0.5, 2.5 or infinity.
    noise_ratio
        The variance of the noise over that of the field.
    batch_points, factors
        Scratch, of shapes (size, 3, `BATCH_SIZE`) and (size + 1, size, `BATCH_SIZE`).
    """
    size = members.shape[1]
    is_gaussian, polynomial_weight = smoothness == np.inf, 1.0 if smoothness == 2.5 else 0.0
    scale = 0.5 / field_range**2 if is_gaussian else np.sqrt(2 * smoothness) / field_range
    for start in range(0, len(members), BATCH_SIZE):
        count = min(BATCH_SIZE, len(members) - start)
        # The members are reversed, so that the predicted row is the last.
        for lane in range(count):
            for i in range(size):
                member = members[start + lane, size - 1 - i]
                for axis in range(3):
                    value = points[member, axis] if axis < points.shape[1] else 0.0
                    # A missing member is far from all others.
                    batch_points[i, axis, lane] = value if member >= 0 else 1e9 * (i + 1)
        for i in range(size):
            for j in range(i + 1):
                first, second, entry = batch_points[i], batch_points[j], factors[i, j]
                nugget = noise_ratio if i == j else 0.0
                for lane in range(count):
                    square = (first[0, lane] - second[0, lane]) ** 2
                    square += (first[1, lane] - second[1, lane]) ** 2
                    square += (first[2, lane] - second[2, lane]) ** 2
                    x = min(scale * (square if is_gaussian else np.sqrt(square)), _MAX_EXPONENT)
                    polynomial = 1 + polynomial_weight * x * (1 + x / 3)
                    entry[lane] = polynomial * _compute_decay(x) + nugget
                for k in range(j):
                    left, right = factors[i, k], factors[j, k]
                    for lane in range(count):
                        entry[lane] -= left[lane] * right[lane]
                # The diagonal holds reciprocals.
                pivot = factors[j, j]
                if i == j:
                    for lane in range(count):
                        entry[lane] = 1 / np.sqrt(entry[lane])
                else:
                    for lane in range(count):
                        entry[lane] *= pivot[lane]
        # Back substitution gives the last row of the factor's inverse.
        for i in range(size - 1, -1, -1):
            solution, pivot = factors[size, i], factors[i, i]
            for lane in range(count):
                solution[lane] = i == size - 1
            for k in range(i + 1, size):
                left, right = factors[k, i], factors[size, k]
                for lane in range(count):
                    solution[lane] -= left[lane] * right[lane]
            for lane in range(count):
                solution[lane] *= pivot[lane]
                coefficients[start + lane, size - 1 - i] = solution[lane]
