"""Deciding whether the input order is a time order, once the residuals are autocorrelated in it.

A table that is sorted by class or by a column has such residuals too. Taking it as a time series
loses true factors, and taking a time series as independent rows selects false ones.
"""

from typing import NamedTuple

import numpy as np

from first_py._data.calendar_order import has_serial_pure_error
from first_py._data.target_runs import TargetRuns, find_target_runs
from first_py._data.time_order import compute_variogram_ratios
from first_py._inference.selection_model import SelectionModel
from first_py._model.dataset import BinnedDataset
from first_py._sobol.conditional_variance import ProjectionScorer
from first_py._sobol.importance import compute_importances

# The variogram ratio of an AR(1) series is 1 + φ + φ². These are those of φ = 0.75, 0.37 and 0.13.
_SMOOTH_RATIO, _DRIFTING_RATIO, _FLAT_RATIO = 2.3, 1.5, 1.15
# Two fits agree if they have one leading factor, and their explained fractions differ by less.
_EXPLAINED_TOLERANCE = 0.04
# The classes of a stacked table each form at most this many runs of rows, on average.
_MAX_RUNS_PER_STACKED_CLASS = 3
# The median over this many columns shows whether most are smooth.
_MAX_TESTED_COLUMNS = 64


class OrderDecision(NamedTuple):
    """Whether to take the row order as time, and a warning if the data cannot decide that."""

    is_time: bool
    warning: str | None = None


class _FitSummary(NamedTuple):
    leading_factor: str | None
    explained_fraction: float

    def __str__(self) -> str:
        if self.leading_factor is None:
            return "no factor is selected"
        return f"{self.leading_factor!r} leads and {self.explained_fraction:.2f} is explained"


def is_smooth_series(dataset: BinnedDataset) -> bool:
    """Return whether y and most columns change smoothly along the rows, as no sort makes them."""
    if _find_runs(dataset) is not None:
        return False
    column_count = len(dataset.factor_of_column)
    columns = range(0, column_count, -(-column_count // _MAX_TESTED_COLUMNS))
    ratio = np.median(compute_variogram_ratios(dataset.bins.evaluate_ranks(columns)))
    return bool(min(ratio, compute_variogram_ratios(dataset.response[:1])[0]) > _SMOOTH_RATIO)


def decide_row_order(ordered: SelectionModel, independent: SelectionModel) -> OrderDecision:
    """Choose between the fit of rows in their input order, and that of `independent` rows."""
    dataset, is_time = ordered.dataset, True
    if (runs := _find_runs(dataset)) is not None:
        # A column that is autocorrelated only through the runs of y is no sign of time.
        series = dataset.bins.evaluate_ranks(independent.columns)
        is_smooth = compute_variogram_ratios(series) > _SMOOTH_RATIO
        for values in series:
            values -= (np.bincount(runs.indices, values) / np.bincount(runs.indices))[runs.indices]
        ratios = compute_variogram_ratios(series)
        if not len(ratios) or np.median(ratios) < _DRIFTING_RATIO:
            # A month is smooth along many runs, although it is constant within most of them.
            has_many_runs = runs.indices[-1] >= _MAX_RUNS_PER_STACKED_CLASS * runs.class_count
            if not ((ratios >= _SMOOTH_RATIO) | is_smooth & has_many_runs).any():
                return OrderDecision(False)
            # Runs within the cells of a calendar are noise that persists, which no sort explains.
            values = dataset.table.features.values[independent.columns]
            is_time = bool(has_many_runs) and has_serial_pure_error(values, dataset.response[0])
        elif runs.indices[-1] < _MAX_RUNS_PER_STACKED_CLASS * runs.class_count:
            is_time = False
    as_time, as_independent = _summarize_fit(ordered), _summarize_fit(independent)
    difference = abs(as_time.explained_fraction - as_independent.explained_fraction)
    if (
        as_time.leading_factor == as_independent.leading_factor
        and difference < _EXPLAINED_TOLERANCE
    ):
        ratios = compute_variogram_ratios(dataset.bins.evaluate_ranks(independent.columns))
        # Little is at stake, so it takes only columns that mostly do not drift at all.
        return OrderDecision(is_time and not (len(ratios) and np.median(ratios) < _FLAT_RATIO))
    return OrderDecision(
        is_time,
        "Neighboring rows resemble each other, and the result depends on why. As a time series, "
        f"{as_time}. As independent rows that were sorted, {as_independent}. This result takes "
        f"them as {'a time series' if is_time else 'independent'}. Pass time=range(len(y)) or "
        "time=False to choose, or groups if runs of rows belong to one subject.",
    )


def _find_runs(dataset: BinnedDataset) -> TargetRuns | None:
    return find_target_runs(dataset.response, is_binary=dataset.table.target.is_binary)


def _summarize_fit(model: SelectionModel) -> _FitSummary:
    table, factors = model.dataset.table, tuple(sorted(model.factors))
    if not factors:
        return _FitSummary(None, 0.0)
    scorer = ProjectionScorer(model.remove_whitening(), np.ones(table.row_count))
    importances = compute_importances(scorer, factors, seed=0, use_shapley=False)
    name = table.features.names[factors[importances.values.argmax()]]
    return _FitSummary(name, importances.variances.compute_explained_fraction())
