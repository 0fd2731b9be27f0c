"""A panel, whose rows depend on each other both by subject and by time.

The tests allow for both. A filter in time is kept from removing the subjects' levels.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from first_py._data import Table
from first_py._data.row_structure import has_repeated_codes
from first_py._kernels.levels import compute_level_loadings, subtract_level_means
from first_py._kernels.sorting import compute_dense_ranks
from first_py._model.design_matrix import as_read_only

# If y never changes within a subject, a smaller scale would leave only rounding errors.
_MIN_LEVEL_SCALE = 1e-3
# The means of crossed partitions are subtracted in turn, this many times.
_SWEEP_COUNT = 2


class RowFilter(Protocol):
    """A linear map of arrays of shape (series, rows)."""

    def apply(self, values: NDArray, /) -> NDArray:
        """Apply the map."""

    def apply_transpose(self, filtered: NDArray, /) -> NDArray:
        """Apply its transpose."""


class RowPartition:
    """The sets of rows that have one subject, one time or one level of a category.

    Its methods take arrays of shape (series, rows), times the square roots of any `weights`.

    Attributes
    ----------
    codes
        The code from 0 of each row's set.
    sizes
        The total weight of each set.
    """

    def __init__(self, codes: NDArray[np.integer], weights: NDArray | None) -> None:
        self.codes, self.sizes = codes.astype(np.uint32), np.bincount(codes, weights)
        self._directions = np.sqrt((1.0 if weights is None else weights) / self.sizes[codes])

    def compute_loadings(
        self, weighted: NDArray, indices: NDArray[np.int64] | None = None
    ) -> NDArray[np.float64]:
        """Multiply `weighted`, or its series at `indices`, by the sets' indicators of unit norm."""
        indices = np.arange(len(weighted)) if indices is None else indices
        loadings = np.empty((len(indices), len(self.sizes)))
        values = as_read_only(weighted, weighted.dtype.type)
        compute_level_loadings(values, indices, self.codes, self._directions, loadings)
        return loadings

    def subtract_means(self, weighted: NDArray, *, in_place: bool = False) -> NDArray:
        """Return the residuals of `weighted` on the sets' indicators."""
        within = weighted if in_place else weighted.copy()
        subtract_level_means(within, self.codes, self._directions, np.empty(len(self.sizes)))
        return within


class CommonTimes(NamedTuple):
    """The times that the subjects of a panel share, and with them a shock.

    Attributes
    ----------
    partition
        The rows of each time, in increasing order.
    time_columns
        The columns that are the time itself. The shocks are their effect, and no noise.
    """

    partition: RowPartition
    time_columns: frozenset[int]


def find_common_times(table: Table) -> CommonTimes | None:
    """Return the times of `table`, or None if its series have few in common."""
    codes = compute_dense_ranks(np.asarray(table.rows.times)[:, 0])
    if not codes.max() or not has_repeated_codes(int(codes.max()) + 1, len(codes)):
        return None
    return CommonTimes(RowPartition(codes, table.rows.weights), table.features.time_columns)


@dataclass(frozen=True)
class LevelFilter:
    """The map that multiplies the levels of `subjects` by `scales`, and filters the remainder.

    Real series persist so long that their autoregression alone would all but remove the levels,
    and with them the evidence for any factor that is constant within a subject.
    """

    subjects: RowPartition
    scales: NDArray[np.float64]
    filters: tuple[RowFilter, ...]

    def apply(self, values: NDArray) -> NDArray:
        """Filter each row of `values`, of shape (series, rows)."""
        return self._apply_within(values, [row_filter.apply for row_filter in self.filters])

    def apply_transpose(self, filtered: NDArray) -> NDArray:
        """Apply the transpose of the map to each row of `filtered`."""
        return self._apply_within(filtered, [f.apply_transpose for f in reversed(self.filters)])

    def _apply_within(self, values: NDArray, maps: list[Callable[[NDArray], NDArray]]) -> NDArray:
        within = self.subjects.subtract_means(values)
        levels = values - within
        for apply_map in maps:
            within = apply_map(within)
        if maps:
            within = self.subjects.subtract_means(within)
        return within + self.scales * levels


class FixedEffectsFilter:
    """The map that subtracts the means in several crossed `partitions` of the rows."""

    def __init__(self, partitions: Sequence[RowPartition]) -> None:
        self._steps = [*partitions] * (_SWEEP_COUNT if len(partitions) > 1 else 1)

    def apply(self, values: NDArray) -> NDArray:
        """Filter each row of `values`, of shape (series, rows)."""
        return self._subtract_means(values, self._steps)

    def apply_transpose(self, filtered: NDArray) -> NDArray:
        """Apply the transpose of the map to each row of `filtered`."""
        return self._subtract_means(filtered, self._steps[::-1])

    def _subtract_means(self, values: NDArray, steps: list[RowPartition]) -> NDArray:
        within = values.astype(np.float32, "C")
        for partition in steps:
            partition.subtract_means(within, in_place=True)
        # The levels keep a trace, so that the intercept does not vanish.
        return within + _MIN_LEVEL_SCALE * (values - within)


def fit_level_filter(
    subjects: RowPartition, weighted: NDArray, filters: tuple[RowFilter, ...]
) -> LevelFilter:
    """Return the filter for the `weighted` residuals, which `filters` whiten about their levels."""
    innovations = LevelFilter(subjects, np.zeros(1), filters).apply(weighted)
    noise = np.vdot(innovations, innovations) / (len(subjects.codes) - len(subjects.sizes))
    means = subjects.compute_loadings(weighted) / np.sqrt(subjects.sizes)
    # Each level then has the weight of one innovation, as under random intercepts.
    level_variance = max(means.var(axis=1).sum() - noise * np.mean(1 / subjects.sizes), 0)
    scales = compute_level_scales(noise, level_variance, subjects.sizes)
    return LevelFilter(subjects, scales.clip(_MIN_LEVEL_SCALE, 1)[subjects.codes], filters)


def compute_level_scales(noise: float, level_variance: float, sizes: NDArray) -> NDArray:
    """Return what GLS multiplies the means of sets of `sizes` by, if their levels are random."""
    return np.sqrt(noise / (noise + level_variance * sizes + 1e-300))
