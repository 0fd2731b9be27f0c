"""The filter that whitens spatially correlated errors.

Errors are a Matérn field plus independent noise. In Vecchia's approximation, rows are put in a
random order, and each is predicted from its nearest predecessors. The standardized prediction
errors are uncorrelated, and take time and memory that are linear in the rows.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from typing import Self

import numpy as np
from numpy.typing import NDArray
lazy from scipy.sparse import csr_array, diags_array
lazy from scipy.spatial import KDTree

from first_py._kernels.vecchia import BATCH_SIZE, compute_vecchia_coefficients
from first_py._parallel import check_cancelled

# Noise hides the field from a few neighbors, and more than this many change little.
_PREDECESSOR_COUNT = 20
# The likelihood is evaluated on at most this many rows, which determine its three parameters.
_LIKELIHOOD_ROW_COUNT = 512
# The grid of parameters. Ranges are relative to the root mean square distance from the centroid.
_RANGES = 4 * 0.5 ** np.arange(14)
_NOISE_RATIOS = 16 * 0.4 ** np.arange(16)  # the variance of the noise over that of the field
_SMOOTHNESSES = 0.5, 2.5, np.inf
# A filter assumes at least the noise ratio at this index. With less it would amplify the roughness
# that ranks and bins give every term, until that hid the effects of smooth columns.
_MAX_FILTER_NOISE_INDEX = 5
_INITIAL_INDICES = 3, 4, 0
# A field must add this to the log likelihood. A false positive costs only a little power.
_MIN_LOG_LIKELIHOOD_GAIN = 2.0
# The rows between two checks for cancellation.
_BLOCK_ROW_COUNT = 1 << 16

type _GridPoint = tuple[int, ...]


@dataclass(frozen=True)
class SpatialFilter:
    """A sparse linear map from each row and its neighbors.

    Attributes
    ----------
    matrix
        Shape (rows, rows).
    noise_variance
        The variance of the independent noise that the filter assumes, over that of a filtered row.
    missing_noise_fraction
        The fraction of that variance that the errors lack.
    mean_noise_fraction
        The mean fraction of a filtered row's assumed variance that comes from that noise.
    field_dof
        The degrees of freedom with which the rows determine the variance of the field.
    """

    matrix: csr_array
    noise_variance: float
    missing_noise_fraction: float
    mean_noise_fraction: float
    field_dof: float

    def apply(self, values: NDArray) -> NDArray[np.float64]:
        """Filter each row of `values`, of shape (series, rows)."""
        return np.ascontiguousarray((self.matrix @ values.T).T)

    def apply_transpose(self, filtered: NDArray) -> NDArray[np.float64]:
        """Apply the transpose of the map to each row of `filtered`."""
        return np.ascontiguousarray(filtered @ self.matrix)

    def rescale(self, scales: NDArray) -> Self:
        """Return the filter that divides rows by `scales`, applies this one and multiplies back."""
        matrix = csr_array(diags_array(scales) @ self.matrix @ diags_array(1 / scales))
        return replace(self, matrix=matrix)

    def estimate_slope_variances(
        self, terms: NDArray
    ) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """Return the variance of the slope of each of the filtered `terms`, and its dof.

        The variance is relative to that of least squares, and at least 1. The slope of a smooth
        term varies mostly with the field, of which a map holds few waves.
        """
        loadings = self.apply_transpose(terms)
        noise_variances = self.noise_variance * np.vecdot(loadings, loadings)
        noise_fractions = np.minimum(noise_variances / (np.vecdot(terms, terms) + 1e-300), 1 - 1e-6)
        variances = 1 - self.missing_noise_fraction * noise_fractions
        residual_variance = 1 - self.missing_noise_fraction * self.mean_noise_fraction
        dof = self.field_dof * (variances / (1 - noise_fractions)) ** 2
        return np.maximum(variances / residual_variance, 1), dof


class SpatialCovariance:
    """A grid of covariance functions on `coordinates`, of shape (rows, dimensions).

    A filter depends on the residuals only through its grid point, so filters are cached.
    """

    def __init__(self, coordinates: NDArray[np.float64]) -> None:
        centered = np.ascontiguousarray(coordinates - coordinates.mean(axis=0), np.float64)
        self._points = centered / (np.sqrt(np.mean(np.sum(centered**2, axis=1))) + 1e-300)
        self._sample_coefficients: dict[_GridPoint, NDArray[np.float64]] = {}
        self._last_filter: tuple[_GridPoint, SpatialFilter] | None = None

    def fit_filter(self, residuals: NDArray, weights: NDArray | None) -> SpatialFilter | None:
        """Return the filter of maximum likelihood for `residuals`, or None if they are white."""
        members = self._sample_members
        weights = np.ones(len(members)) if weights is None else weights[members[:, 0]]
        weights = weights / weights.mean()
        windows = (residuals - residuals.mean(axis=1, keepdims=True))[:, members]

        def compute_log_likelihood(coefficients: NDArray) -> float:
            rss = np.sum(np.vecdot(windows, coefficients) ** 2 @ weights) + 1e-300
            return float(weights @ np.log(coefficients[:, 0]) - len(members) / 2 * np.log(rss))

        likelihoods: dict[_GridPoint, float] = {}
        best: _GridPoint = _INITIAL_INDICES
        while unvisited := [p for p in _list_adjacent_points(best) if p not in likelihoods]:
            for point in unvisited:
                if point not in self._sample_coefficients:
                    self._sample_coefficients[point] = self._compute_coefficients(members, point)
                likelihoods[point] = compute_log_likelihood(self._sample_coefficients[point])
            best = max(likelihoods, key=likelihoods.__getitem__)
        identity = np.eye(1, members.shape[1]).repeat(len(members), axis=0)
        if likelihoods[best] < compute_log_likelihood(identity) + _MIN_LOG_LIKELIHOOD_GAIN:
            return None
        if self._last_filter is None or self._last_filter[0] != best:
            self._last_filter = best, self._build_filter(best)
        return self._last_filter[1]

    def _build_filter(self, point: _GridPoint) -> SpatialFilter:
        members, (range_index, fitted_index, smoothness_index) = self._members, point
        noise_index = min(fitted_index, _MAX_FILTER_NOISE_INDEX)
        noise_ratio = _NOISE_RATIOS[noise_index]
        coefficients = self._compute_coefficients(
            members, (range_index, noise_index, smoothness_index)
        )
        mean_noise_fraction = noise_ratio * np.vdot(coefficients, coefficients) / len(members)
        # The fraction of each prediction error's variance that is noise.
        noise_fractions = noise_ratio * coefficients[:, 0] ** 2
        field_dof = max(float(np.sum((1 - noise_fractions) ** 2)), 1)
        coefficients /= np.median(coefficients[:, 0])  # This keeps the units of the residuals.
        is_present = members >= 0
        row_starts = np.append(0, np.cumsum(is_present.sum(axis=1)))
        arrays = coefficients[is_present], members[is_present], row_starts
        matrix = csr_array(arrays, shape=(len(members),) * 2)
        return SpatialFilter(
            matrix,
            noise_variance=float(np.median(noise_fractions)),
            missing_noise_fraction=float(1 - _NOISE_RATIOS[fitted_index] / noise_ratio),
            mean_noise_fraction=float(mean_noise_fraction),
            field_dof=field_dof,
        )

    @cached_property
    def _random_order(self) -> NDArray[np.int64]:
        return np.random.default_rng(0).permutation(len(self._points))

    @cached_property
    def _members(self) -> NDArray[np.intp]:
        """Each row, followed by its predecessors, or by -1 where it has too few."""
        order = self._random_order
        predecessors = _find_predecessors(self._points[order])
        members = np.empty((len(order), 1 + _PREDECESSOR_COUNT), np.intp)
        members[order] = np.column_stack([order, np.append(order, -1)[predecessors]])
        return members

    @cached_property
    def _sample_members(self) -> NDArray[np.intp]:
        """Those of the likelihood. Early rows inform on long distances, and late on short."""
        row_count = len(self._points)
        half = _LIKELIHOOD_ROW_COUNT // 2
        ranks = np.append(np.geomspace(1, row_count, half), np.linspace(1, row_count, half))
        if row_count <= _LIKELIHOOD_ROW_COUNT:
            ranks = np.arange(1.0, row_count + 1)
        rows = self._random_order[np.unique(ranks.astype(np.intp)) - 1]
        return self._members[rows]

    def _compute_coefficients(self, members: NDArray, point: _GridPoint) -> NDArray[np.float64]:
        """Return the coefficients of the `members` in each row's standardized prediction error."""
        range_index, noise_index, smoothness_index = point
        parameters = _SMOOTHNESSES[smoothness_index], _NOISE_RATIOS[noise_index]
        coefficients, size = np.empty(members.shape), members.shape[1]
        scratch = np.empty((size, 3, BATCH_SIZE)), np.empty((size + 1, size, BATCH_SIZE))
        for start in range(0, len(members), _BLOCK_ROW_COUNT):
            check_cancelled()
            rows = slice(start, start + _BLOCK_ROW_COUNT)
            compute_vecchia_coefficients(
                self._points,
                members[rows],
                _RANGES[range_index],
                *parameters,
                *scratch,
                coefficients[rows],
            )
        return coefficients


def _list_adjacent_points(point: _GridPoint) -> list[_GridPoint]:
    """Return the grid points within one step of `point` in every parameter."""
    sizes = len(_RANGES), len(_NOISE_RATIOS), len(_SMOOTHNESSES)
    steps = (range(max(i - 1, 0), min(i + 2, size)) for i, size in zip(point, sizes, strict=True))
    return list(product(*steps))


def _find_predecessors(points: NDArray[np.float64]) -> NDArray[np.intp]:
    """Return the nearest earlier rows of each of `points`, padded with -1."""
    predecessors = np.full((len(points), _PREDECESSOR_COUNT), -1)
    start, query_count = 0, 2 * _PREDECESSOR_COUNT
    while start < len(points):
        # At least two thirds of the tree's rows precede each of these.
        stop = min(max(start + start // 2, query_count), len(points))
        nearest = KDTree(points[:stop]).query(points[start:stop], query_count)[1]
        nearest[nearest >= np.arange(start, stop)[:, None]] = -1
        earlier_first = np.argsort(nearest < 0, axis=1, kind="stable")[:, :_PREDECESSOR_COUNT]
        predecessors[start:stop] = np.take_along_axis(nearest, earlier_first, axis=1)
        start = stop
    return predecessors
