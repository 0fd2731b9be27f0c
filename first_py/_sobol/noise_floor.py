"""A test of whether the residuals of a fit are noise, or signal that it could not resolve.

Noise is present everywhere. The misfit of a deterministic y comes from edges and kinks, away from
which y is almost exactly linear among neighboring rows.
"""

import numpy as np
from numpy.typing import NDArray
from scipy.special import chdtri

# Local planes are fitted about so many rows, with neighbors from so many, in so many columns.
_MAX_CENTER_COUNT = 128
_MAX_ROW_COUNT = 8192
_MAX_COLUMN_COUNT = 10
# The residual degrees of freedom of each plane. Fewer would cross an edge less often, but would
# estimate its variance poorly.
_LOCAL_DOF = 4
# The floor is estimated from this quantile of the local variances.
_FLOOR_QUANTILE = 0.1
# Noise whose standard deviation varies tenfold over the inputs still has a higher floor than this.
_MAX_FLOOR_RATIO = 0.01


def is_noise_free(
    coordinates: NDArray, importances: NDArray, y: NDArray, residual_variance: float
) -> bool:
    """Return whether `y` is much smoother in some regions than `residual_variance` would allow.

    `coordinates` has shape (columns, rows), and `importances` has each column's total index.
    Regions where `y` is constant do not count, since counts and classes have them despite noise.
    """
    columns = np.argsort(-importances, kind="stable")[:_MAX_COLUMN_COUNT]
    columns = columns[importances[columns] > 0]
    points, y = np.nan_to_num(coordinates[columns, :_MAX_ROW_COUNT]).T, y[:_MAX_ROW_COUNT]
    neighbor_count = len(columns) + 1 + _LOCAL_DOF
    if len(y) < 4 * neighbor_count or not len(columns):
        return False
    points = points / (np.abs(points).max(axis=0) + 1e-300)
    points = (points - points.mean(axis=0)) / (points.std(axis=0) + 1e-300)
    points *= importances[columns] ** 0.25
    distances = np.sum(points**2, axis=1) - 2 * points[:_MAX_CENTER_COUNT] @ points.T
    neighbors = np.argpartition(distances, neighbor_count, axis=1)[:, :neighbor_count]
    neighbors = neighbors[np.ptp(y[neighbors], axis=1) > 0]
    if len(neighbors) * _FLOOR_QUANTILE < 2:
        return False
    designs = np.pad(points[neighbors], [(0, 0), (0, 0), (1, 0)], constant_values=1)
    bases, local_y = np.linalg.qr(designs)[0], y[neighbors][:, :, None]
    residual_squares = np.sum((local_y - bases @ (bases.mT @ local_y)) ** 2, axis=(1, 2))
    floor = np.quantile(residual_squares, _FLOOR_QUANTILE) / chdtri(_LOCAL_DOF, 1 - _FLOOR_QUANTILE)
    return bool(floor < _MAX_FLOOR_RATIO * residual_variance)
