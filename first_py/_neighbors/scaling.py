"""The published method's scaling of X and y, from the statistics of a partitioned table."""

from math import sqrt
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from first_py._data.columns import ColumnKind
from first_py._data.distance_weights import LEVEL_DISTANCE, MISSING_DISTANCE, TWO_LEVEL_DISTANCE
from first_py._data.statistics import ColumnStatistics


class ColumnScale(NamedTuple):
    """How a column's values become coordinates.

    Attributes
    ----------
    weight
        The column's weight in a squared distance.
    center, unit
        An ordered value becomes ``(value - center) / unit``.
    missing_sentinel
        The coordinate of a missing value in an ordered column.
    """

    weight: float
    is_unordered: bool = True
    center: float = 0.0
    unit: float = 1.0
    missing_sentinel: float = 0.0

    def encode_values(self, values: NDArray) -> NDArray[np.float64]:
        """Return standardized `values`, or level codes that are valid only within this array."""
        if self.is_unordered:
            return np.unique(values, return_inverse=True)[1].astype(np.float64)
        # Adding 0.0 turns -0.0 into 0.0, since duplicates are found by comparing bits.
        scaled = (values - np.float64(self.center)) / self.unit + 0.0
        return np.where(np.isnan(scaled), self.missing_sentinel, scaled)


def compute_column_scales(
    statistics: list[ColumnStatistics], kinds: NDArray, rescale: bool
) -> list[ColumnScale]:
    """Return the scales that in-memory columns with these `statistics` and `kinds` would get."""
    scales = list(map(_compute_standard_scale, statistics, kinds, strict=True))
    if rescale:
        return scales
    max_unit = max(scale.unit for scale in scales)
    return [
        # In the user's units, True and False are 1 apart.
        scale._replace(
            weight=(1.0 if scale.weight == TWO_LEVEL_DISTANCE else scale.weight)
            * (scale.unit / max_unit) ** 2
        )
        for scale in scales
    ]


def _compute_standard_scale(statistics: ColumnStatistics, kind: int) -> ColumnScale:
    if kind >= ColumnKind.BOOLEAN or statistics.minimum == statistics.maximum:
        return ColumnScale(TWO_LEVEL_DISTANCE if kind == ColumnKind.BOOLEAN else LEVEL_DISTANCE)
    if kind == ColumnKind.NUMBER and statistics.is_binary:
        return ColumnScale(TWO_LEVEL_DISTANCE, is_unordered=False, missing_sentinel=2.0)
    center, unit = statistics.mean, statistics.standard_deviation
    sentinel = (statistics.maximum - center) / unit + sqrt(MISSING_DISTANCE)
    return ColumnScale(1.0, is_unordered=False, center=center, unit=unit, missing_sentinel=sentinel)


def compute_target_variance(statistics: ColumnStatistics) -> float:
    """Return the sample variance of the y with these `statistics`.

    For classes it is summed over their indicators, of which two classes have only one.
    """
    if statistics.class_counts is None:
        variance = statistics.standard_deviation * statistics.standard_deviation
    else:
        frequencies = np.array(list(statistics.class_counts.values())) / statistics.count_present
        variance = (1 - frequencies @ frequencies) / (2 if len(frequencies) == 2 else 1)
    return float(variance * statistics.count_present / (statistics.count_present - 1))


def compute_target_moments(y: NDArray, statistics: ColumnStatistics) -> NDArray[np.float64]:
    """Return for each row 1, `y` standardized by the table's `statistics`, and its squared norm."""
    if statistics.class_counts is None:
        standardized = ((y - np.float64(statistics.mean)) / statistics.standard_deviation)[:, None]
        standardized *= sqrt(1 - 1 / statistics.count_present)
    else:
        classes = sorted(statistics.class_counts.items())
        labels, counts = np.array(classes[1:] if len(classes) == 2 else classes).T
        standardized = (y[:, None] == labels) - counts / statistics.count_present
        standardized /= sqrt(compute_target_variance(statistics))
    squared_norms = np.einsum("ij,ij->i", standardized, standardized)
    return np.column_stack([np.ones(len(y)), standardized, squared_norms])
