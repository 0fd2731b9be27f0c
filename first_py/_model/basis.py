"""The dictionary of univariate basis functions, as tables over a column's bins.

A value's rank gives a quantile u, and z is its normal score. Bins are uniform in a blend of the
two, so that the tails are resolved too. Within a bin, a basis function is linear.
"""

from collections.abc import Iterator, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import erf, ndtri

from first_py._kernels.histogram import BIN_COUNT, BIN_SUBDIVISIONS, COARSE_BIN_COUNT

# Missing values have the last coarse bin to themselves.
MISSING_BIN = BIN_COUNT - BIN_COUNT // COARSE_BIN_COUNT
QUANTILE_COUNT = 1 << 16

# Indices in the dictionary, whose first functions are the simplest.
LINEAR, QUADRATIC, CUBIC = 1, 3, 4
# Negative indices are functions of raw values, which no table holds. See `BinnedColumns`.
RAW_VALUE, RAW_RECIPROCAL = -1, -2
SMOOTH_FUNCTION_COUNT = 8  # polynomials of degrees 1 to 3, and exponentials
LOW_FREQUENCY_COUNT = 22  # those, the hinges, and the cosines of up to 8 half-waves
# About the largest critical value of a test, at which correlated functions save the least alpha.
_MAX_CRITICAL_VALUE = 4.5
# In bins. They span the gap between two of the steps that a screen of products tries.
_STEP_OFFSETS = np.array([-3, -2, -1, 1, 2, 3])


class BasisDictionary(NamedTuple):
    """All basis functions: first those of ordered columns, then an indicator of each bin.

    Attributes
    ----------
    midpoint_values
        Shape (functions, bins): the value at the midpoint of a bin.
    packed_lines
        The bits of that value, and above them those of its change across the bin, so that one
        lookup gets both.
    alpha_weights
        The relative weight of each function within its column's alpha.
    effective_alpha_weights
        For ordered columns, the part of that weight that can cause a type I error which no
        function of larger weight would cause.
    resolutions
        A function is tried only in a column with more distinct values than this.
    families
        Functions of one family are nearly collinear, or serve the same purpose.
    """

    midpoint_values: NDArray[np.float32]
    packed_lines: NDArray[np.uint64]
    alpha_weights: NDArray[np.float64]
    effective_alpha_weights: NDArray[np.float64]
    resolutions: NDArray[np.int64]
    families: NDArray[np.int64]

    @property
    def ordered_count(self) -> int:
        """The number of basis functions for ordered columns."""
        return len(self.alpha_weights) - BIN_COUNT

    def get_tables(self, basis_indices: Sequence[int]) -> NDArray[np.float32]:
        """Return `midpoint_values` at `basis_indices`. The normal score stands for raw values."""
        return self.midpoint_values[[max(index, 0) for index in basis_indices]]


class _Family(NamedTuple):
    """The values of some functions, their total alpha weight, and one resolution or one each."""

    values: list[NDArray] | NDArray
    alpha_weight: float
    resolutions: list[int] | int
    is_discontinuous: bool = False


def _generate_families(u: NDArray) -> Iterator[_Family]:
    """Yield each family of functions, at the quantiles `u`.

    Most real effects are nearly linear or quadratic, so those get most of alpha. Each halving of
    the scale doubles the number of functions, and gets less.
    """
    z = ndtri(u)
    yield _Family([z, u], 1.0, [1, 2])
    yield _Family([z * z, (u - 0.5) ** 2], 0.16, 2)
    yield _Family([(u - 0.5) * ((u - 0.5) ** 2 - 0.15), z**3], 0.04, 3)
    yield _Family([np.exp(0.7 * z), np.exp(-0.7 * z)], 0.06, 3)
    hinges = [np.maximum(sign * (z - knot), 0) for knot in (-0.7, 0.0, 0.7) for sign in (1, -1)]
    yield _Family(hinges, 0.07, 3)
    for low, high, weight in (1, 4, 0.07), (5, 8, 0.02), (9, 16, 0.01), (17, 96, 0.01):
        frequencies = range(low, high + 1)
        cosines = [np.cos(np.pi * k * u) for k in frequencies]
        yield _Family(cosines, weight, [k + 1 for k in frequencies])
    yield _Family([u > cut / 8 for cut in range(1, 8)], 0.05, 4, is_discontinuous=True)
    yield _Family([u > cut / 32 for cut in range(1, 32) if cut % 4], 0.02, 8, is_discontinuous=True)
    yield _Family([u > cut for cut in u[:-1]], 0.02, 32, is_discontinuous=True)
    for count, weight in (4, 0.04), (8, 0.02), (16, 0.01), (32, 0.005), (64, 0.005):
        b_splines = [np.maximum(1 - np.abs(count * u - knot), 0) for knot in range(count + 1)]
        yield _Family(b_splines, weight, count)


def compute_reciprocals(values: NDArray[np.float64]) -> NDArray[np.float64]:
    """Return a multiple of 1 / `values` for each positive series, and 0 for any other series."""
    minima = np.fmin.reduce(values, axis=1, keepdims=True, initial=np.inf)
    return np.divide(minima, values, out=np.zeros_like(values), where=minima > 0)


@cache
def get_quantile_lookup() -> NDArray[np.uint16]:
    """Return the binned value of each of `QUANTILE_COUNT` equally spaced quantiles."""
    u = (np.arange(QUANTILE_COUNT) + 0.5) / QUANTILE_COUNT
    z = ndtri(u)
    blend = 0.75 * u + 0.25 * (z - z[0]) / (z[-1] - z[0])
    return (blend * MISSING_BIN * BIN_SUBDIVISIONS).astype(np.uint16)


def _evaluate_families(offset: float) -> Iterator[_Family]:
    """Yield each family at `offset`, from 0 to 1, within every bin."""
    positions = get_quantile_lookup() / BIN_SUBDIVISIONS
    indices = np.interp(np.arange(MISSING_BIN) + offset, positions, np.arange(QUANTILE_COUNT))
    return _generate_families((indices + 0.5) / QUANTILE_COUNT)


@cache
def get_basis_dictionary() -> BasisDictionary:
    """Return the dictionary, which is built once."""
    families, slopes = [], []
    for start, family, end in zip(*map(_evaluate_families, (0, 0.5, 1)), strict=True):
        edges = (family, family) if family.is_discontinuous else (start, end)
        left, right = (np.array(edge.values, float) for edge in edges)
        values, slope = np.zeros((2, len(left), BIN_COUNT))
        values[:, :MISSING_BIN], slope[:, :MISSING_BIN] = (left + right) / 2, right - left
        # A missing value gets the function's value at the median, which is 0.
        values -= values[:, [MISSING_BIN // 2]]
        values[:, MISSING_BIN:] = 0
        families.append(family._replace(values=values))
        slopes.append(slope)
    indicators = np.eye(BIN_COUNT)
    families += [_Family(indicators[[MISSING_BIN]], 0.03, 2), _Family(indicators, BIN_COUNT, 0)]
    slopes.append(np.zeros((1 + BIN_COUNT, BIN_COUNT)))

    sizes = [len(family.values) for family in families]
    values = np.concatenate([family.values for family in families], dtype=np.float32)
    slope_bits = np.concatenate(slopes, dtype=np.float32).view(np.uint32).astype(np.uint64)
    weights = np.repeat([family.alpha_weight / len(family.values) for family in families], sizes)
    resolutions = np.concatenate([np.broadcast_to(f.resolutions, len(f.values)) for f in families])
    ordered = slice(-BIN_COUNT)
    return BasisDictionary(
        values.astype(np.float32, copy=False),
        slope_bits << np.uint64(32) | values.view(np.uint32),
        weights,
        _discount_alpha_weights(values[ordered], weights[ordered], resolutions[ordered]),
        resolutions,
        np.repeat(np.arange(len(families)), sizes),
    )


@cache
def list_nearby_steps(basis_index: int) -> list[int]:
    """Return the steps at `_STEP_OFFSETS` from the step `basis_index`; none for other functions."""
    dictionary = get_basis_dictionary()
    is_jump = np.diff(dictionary.midpoint_values[: dictionary.ordered_count, :MISSING_BIN]) != 0
    step_of_bin = {is_jump[i].argmax(): int(i) for i in np.flatnonzero(is_jump.sum(axis=1) == 1)}
    if not 0 <= basis_index < dictionary.ordered_count or is_jump[basis_index].sum() != 1:
        return []
    jump_bins = is_jump[basis_index].argmax() + _STEP_OFFSETS
    return [step_of_bin[jump_bin] for jump_bin in jump_bins if jump_bin in step_of_bin]


def _discount_alpha_weights(
    values: NDArray, weights: NDArray, resolutions: NDArray
) -> NDArray[np.float64]:
    """Discount `weights` for correlation with a function that is always tried too (Hunter, 1976).

    If two tests are an angle θ apart, a fraction erf(t θ / √8) of the type I errors of one are not
    errors of the other.
    """
    counts = np.bincount(get_quantile_lookup() // BIN_SUBDIVISIONS, minlength=BIN_COUNT)
    frequencies = counts / QUANTILE_COUNT
    scaled = (values - (values @ frequencies)[:, None]) * np.sqrt(frequencies)
    scaled /= np.linalg.norm(scaled, axis=1, keepdims=True) + 1e-300
    ranks = np.argsort(np.argsort(-weights, kind="stable"))
    has_priority = (ranks < ranks[:, None]) & (resolutions <= resolutions[:, None])
    correlations = np.max(np.abs(scaled @ scaled.T) * has_priority, axis=1)
    return weights * erf(_MAX_CRITICAL_VALUE * np.arccos(correlations.clip(0, 1)) / np.sqrt(8))
