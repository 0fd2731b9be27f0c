"""The prediction against one column, at a few values of another."""

from itertools import product

import numpy as np
from numpy.typing import NDArray

from first_py._plots import PairCurves, format_output
from first_py._prediction.contributions import compute_partial_dependence
from first_py._prediction.curve_grid import CurveGrid
from first_py._prediction.link import apply_inverse_link
from first_py._prediction.predictor import Predictor

# The quantiles of an ordered column that get a curve, and the most levels that do.
_CURVE_QUANTILES, _MAX_CURVE_COUNT = (0.1, 0.35, 0.65, 0.9), 8


def find_column_pair(predictor: Predictor, first: str, second: str) -> tuple[int, int]:
    """Return a column of each of two factors or columns: those with the largest joint terms."""
    candidates = []
    for name in first, second:
        names = zip(predictor.factor_names, predictor.schema.columns, strict=True)
        columns = [i for i, (factor, column) in enumerate(names) if name in (factor, column.name)]
        if not columns:
            raise ValueError(f"{name!r} is not a selected factor, or a column of one.")
        candidates.append(columns)
    if first == second or not (pairs := [(a, b) for a, b in product(*candidates) if a != b]):
        raise ValueError(f"An interaction needs two different factors, but both are {first!r}.")
    term_columns = predictor.get_term_columns()
    squares = np.square(predictor.coefficients).sum(axis=1)
    return max(pairs, key=lambda pair: squares @ (np.isin(term_columns, pair).sum(axis=1) == 2))


def choose_curve_points(grid: CurveGrid) -> NDArray[np.intp]:
    """Return the indices of the points of `grid` that get a curve, in increasing order."""
    if len(grid.values) <= _MAX_CURVE_COUNT or not grid.ordered_count:
        return np.sort(np.argsort(-grid.row_counts, kind="stable")[:_MAX_CURVE_COUNT])
    counts = np.cumsum(grid.row_counts[: grid.ordered_count])
    points = np.unique(np.searchsorted(counts, counts[-1] * np.array(_CURVE_QUANTILES)))
    if len(points) == 1:  # One value holds most rows.
        points = np.unique([0, *points, (grid.ordered_count - 1) // 2, grid.ordered_count - 1])
    return np.append(points, np.arange(grid.ordered_count, len(grid.values)))


def find_support(grids: list[CurveGrid], values: NDArray) -> NDArray[np.bool_]:
    """Return where the curves have training rows, as (points of `grids[0]`, curves).

    `values` holds the two columns. A row belongs to the nearest curve, and a curve in an ordered
    column extends from its first row to its last.
    """
    x_points, points = (grid.locate_values(v) for grid, v in zip(grids, values, strict=True))
    curve_points, ordered_count = choose_curve_points(grids[1]), grids[1].ordered_count
    distances = np.abs(np.arange(len(grids[1].values))[:, None] - curve_points)
    is_ordered = np.arange(len(distances)) < ordered_count
    is_allowed = (distances == 0) | (is_ordered[:, None] & (curve_points < ordered_count))
    curves = np.where(is_allowed, distances, len(distances)).argmin(axis=1)
    rows = is_allowed.any(axis=1)[points]
    support = np.zeros((len(grids[0].values), len(curve_points)), bool)
    support[x_points[rows], curves[points[rows]]] = True
    ordered = support[: grids[0].ordered_count]
    ordered[:] = np.logical_or.accumulate(ordered) & np.logical_or.accumulate(ordered[::-1])[::-1]
    return support


def build_pair_curves(
    predictor: Predictor,
    columns: tuple[int, int],
    grids: list[CurveGrid],
    support: NDArray[np.bool_] | None,
) -> PairCurves:
    """Return the curves of two `columns` on their `grids`, with NaN outside `support`.

    Of several outputs, they are those of the one whose curves are the least parallel.
    """
    curve_points, labels = choose_curve_points(grids[1]), predictor.target_labels
    predictions = _predict_pair(predictor, columns, grids[0].values, grids[1].values[curve_points])
    gaps = (predictions - predictions[:, :1]) / predictor.scales[:, 0]
    output = int(np.ptp(gaps, axis=0).max(axis=0).argmax())
    return PairCurves(
        x_name=predictor.schema.columns[columns[0]].name,
        x=grids[0].labels,
        is_categorical=not grids[0].ordered_count,
        row_counts=grids[0].row_counts,
        curve_name=predictor.schema.columns[columns[1]].name,
        curve_labels=grids[1].labels[curve_points],
        predictions=np.where(
            True if support is None else support, predictions[..., output], np.nan
        ),
        y_label=format_output(
            labels.name, labels.output_names[output], predictor.classes is not None
        ),
    )


def _predict_pair(
    predictor: Predictor, columns: tuple[int, int], x_values: NDArray, curve_values: NDArray
) -> NDArray[np.float64]:
    """Return predictions of shape (`x_values`, `curve_values`, outputs).

    The other columns are averaged on the scale of the link.
    """
    values = np.zeros((len(predictor.factor_names), len(x_values) * len(curve_values)))
    values[columns[0]] = np.repeat(x_values, len(curve_values))
    values[columns[1]] = np.tile(curve_values, len(x_values))
    linear = compute_partial_dependence(predictor, values, columns)
    mean = apply_inverse_link(predictor.link, linear)
    for smoother in predictor.smoothers:
        if np.isin(smoother.columns, columns).all():
            mean = predictor.apply_smoother(smoother, values, mean)
    predictions = predictor.convert_to_y_units(mean)
    if predictor.target_labels.sign < 0:
        predictions = 1 - predictions
    return predictions.T.reshape(len(x_values), len(curve_values), -1)
