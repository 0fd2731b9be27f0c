"""The rows of the outer average: all rows, a random sample, or a sample drawn by twinning.

Twinning (Vakayil and Joseph, 2022) selects rows whose joint distribution of X and y is close, in
energy distance, to that of the table.
"""

import numpy as np
from numpy.typing import NDArray
lazy from twinning import twin

from first_py._data import Table
from first_py._parallel import check_cancelled

# Twinning slows down sharply with rows and with columns. So it selects from a random pool of
# `_POOL_SIZE` rows, unless the sample needs more, and sees y and only a few columns of X.
_POOL_SIZE = 30_000
_MAX_TWINNING_COLUMNS = 5
# The rows on which columns are ranked by their correlation with y.
_SCREENING_ROW_COUNT = 2000
# The library crashes on constant data and is quadratic on duplicate rows. Gaussian jitter of this
# many standard deviations prevents both.
_JITTER_SCALE = 1e-4
_MIN_STANDARD_DEVIATION = 1e-100


def draw_outer_weights(
    table: Table, n_mc: int | None, twin_mc: bool, seed: int
) -> NDArray[np.float64]:
    """Return 1 for each of the `n_mc` rows of the outer average, and 0 for the other rows."""
    if n_mc is None or n_mc >= table.row_count:
        return np.ones(table.row_count)
    rng = np.random.default_rng(seed)
    if twin_mc:
        rows = _draw_by_twinning(table, n_mc, rng)
    else:
        rows = rng.choice(table.row_count, n_mc, replace=False)
    weights = np.zeros(table.row_count)
    weights[rows] = 1
    return weights


def _draw_by_twinning(table: Table, sample_size: int, rng: np.random.Generator) -> NDArray:
    """Return `sample_size` row indices, which are random if that is over half of `table`."""
    ratio = min(table.row_count // sample_size, max(_POOL_SIZE // sample_size, 2))
    pool = rng.choice(table.row_count, sample_size * ratio, replace=False)
    if ratio == 1:
        return pool
    # Level codes are used as numbers: a sample that matches their distribution matches the level
    # frequencies, and indicators would multiply the number of columns.
    columns = _select_columns(table, pool[:_SCREENING_ROW_COUNT])
    inputs = table.features.values[np.ix_(columns, pool)]
    points = _standardize_columns(np.column_stack([table.target.values[pool, 0], inputs.T]))
    points += _JITTER_SCALE * rng.standard_normal(points.shape)

    chunk_size = max(_POOL_SIZE // ratio, 2) * ratio
    selected = [
        start + _run_twinning(points[start : start + chunk_size], ratio)
        for start in range(0, len(pool), chunk_size)
    ]
    return pool[np.concatenate(selected)]


def _select_columns(table: Table, rows: NDArray) -> NDArray[np.int64]:
    """Return the `_MAX_TWINNING_COLUMNS` columns most correlated with y in `rows`."""
    inputs = _standardize_columns(table.features.values[:, rows].T)
    strengths = np.sum((inputs.T @ table.target.values[rows]) ** 2, axis=1)
    return np.argsort(-strengths, kind="stable")[:_MAX_TWINNING_COLUMNS]


def _standardize_columns(values: NDArray) -> NDArray[np.float64]:
    """Scale `values`, of shape (rows, columns), to mean 0 and variance 1; a constant becomes 0."""
    centered = values - values.mean(axis=0, dtype=np.float64)
    centered /= centered.std(axis=0) + _MIN_STANDARD_DEVIATION
    return centered


def _run_twinning(points: NDArray, ratio: int) -> NDArray[np.int64]:
    """Return the indices of one in every `ratio` rows of `points`, which are in random order."""
    check_cancelled()
    if len(points) < 2 * ratio:  # The library needs at least two rows to select.
        return np.zeros(1, np.int64)
    try:
        return twin(np.ascontiguousarray(points), r=ratio, u1=0).astype(np.int64)
    except Exception as error:  # The library raises a bare Exception where it cannot load.
        raise RuntimeError(
            f"twin_mc=True needs the compiled library of the twinning package, which did not run "
            f"on this machine ({error}). Use twin_mc=False for a random sample."
        ) from error
