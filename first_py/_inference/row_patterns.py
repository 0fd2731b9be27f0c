"""Signs that rows depend on each other in a way that the call did not declare.

The data cannot tell such dependence from signal: the rows of one patient share their noise, just as
the rows of one product share its true effect. So these checks only warn, and name the option.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from first_py._inference.interaction_screening import assign_cells
from first_py._inference.selection_model import SelectionModel
from first_py._kernels.histogram import GRID_SIZE, sum_squared_cell_totals
from first_py._kernels.sorting import sort_with_ties
from first_py._model.basis import SMOOTH_FUNCTION_COUNT
from first_py._model.dataset import BinnedDataset

# These bounds keep the checks far cheaper than the search.
_MAX_ROW_COUNT, _MAX_PAIR_COUNT, _MAX_COLUMN_COUNT = 1 << 15, 1024, 64
# Fewer sets of rows are a category, and not subjects.
_MIN_SUBJECT_COUNT = 40
# No subject has more than this fraction of the rows, as a rounded amount may.
_MAX_SUBJECT_FRACTION = 0.05
# At least this fraction of the rows must repeat a subject.
_MIN_REPEAT_FRACTION = 0.25
# Two rows of a subject have residuals with this correlation, at this z score.
_MIN_CORRELATION, _MIN_Z_SCORE = 0.1, 4
# With fewer subjects for each rough term, a fit can leave their residuals uncorrelated.
_MIN_SUBJECTS_PER_TERM = 8
# An attribute agrees within a subject at this Cohen's kappa, and rarely enough between subjects.
_MIN_KAPPA, _MAX_CHANCE_AGREEMENT = 0.9, 0.8
# Between adjacent rows it agrees at this kappa, since every other pair can straddle two subjects.
_MIN_ADJACENT_KAPPA = 0.35
# An identifier determines this many attributes, and without one it takes this many to be sure.
_MIN_ATTRIBUTE_COUNT, _MIN_UNLABELED_ATTRIBUTE_COUNT = 2, 3
# Subjects are sparse: two of them agree in all attributes with less than this chance, over their
# number. The cells of a factorial design are not.
_MAX_COLLISION_COUNT = 2
# A column with a larger rank correlation is a transform of the identifier.
_MAX_RANK_CORRELATION = 0.98

# Coordinates and fields occupy at least this many bins, and a map needs this many rows.
_MIN_CONTINUOUS_BIN_COUNT, _MIN_MAP_ROW_COUNT = 48, 200
# The columns that are tried as coordinates and as fields, of which a leading one must be a field.
_MAX_COORDINATE_COUNT, _MAX_FIELD_COUNT, _LEADING_FIELD_COUNT = 24, 10, 3
# A field has this correlation between the rows of a grid cell. y, which has noise, has the second.
_MIN_CELL_CORRELATION, _MIN_RESPONSE_CORRELATION = 0.6, 0.2
# The cells explain more of it than both coordinates do alone: by what they leave, in this range.
_JOINT_EXCESS_RANGE = 0.08, 0.25
# For y this suffices. Most tables have no such pair, which ends the check early.
_MIN_RESPONSE_EXCESS = 0.05
# Two standard errors of an excess on `_MAX_PAIR_COUNT` rows. Their rise on fewer is deducted.
_SMALL_TABLE_MARGIN = 0.05
# Two time series trace a curve, whose rows share cells this many times as often as by chance.
_MAX_CURVE_CROWDING = 1.5
# Fewer such columns are more likely derived from the pair, as a product or a ratio is.
_MIN_FIELD_COUNT = 3
# On average over the columns, the pair's correlation exceeds that of the median pair by this much.
# Where rows form clusters, every pair that separates them does about as well.
_MIN_ADVANTAGE = 0.05

type _Pairs = NDArray[np.intp]


class Subjects(NamedTuple):
    """The column that identifies repeated subjects, if any, and the columns that they repeat."""

    identifier: int | None
    attributes: list[int]


def find_repeated_subjects(model: SelectionModel) -> Subjects | None:
    """Find small sets of rows that share several columns and the noise of `model`."""
    dataset = model.dataset
    row_count = min(dataset.table.row_count, _MAX_ROW_COUNT)
    if not model.factors or row_count < 2 * _MIN_SUBJECT_COUNT:
        return None
    values = dataset.table.features.values[:, :row_count]
    residuals = (dataset.response - model.fitted_values)[:, :row_count]
    for column, tied, untied in _generate_tied_pairs(dataset, values, model.columns):
        max_term_count = (untied.shape[1] + 1) / _MIN_SUBJECTS_PER_TERM
        is_correlated = _are_correlated(residuals, tied)
        if is_correlated or len(model.regression.terms) > max_term_count:
            attributes = _find_attributes(values, tied, untied, _MIN_KAPPA)
            # A fit with so many rough terms in them has absorbed the noise of the subjects.
            if (
                not is_correlated
                and _count_rough_terms(model, {column, *attributes}) < max_term_count
            ):
                continue
            correlations = np.corrcoef(values[[column, *attributes]][:, tied[0]])
            is_distinct = np.abs(np.atleast_2d(correlations)[0, 1:]) < _MAX_RANK_CORRELATION
            if is_distinct.sum() >= _MIN_ATTRIBUTE_COUNT:
                return Subjects(column, attributes[is_distinct].tolist())
    order = np.argsort(dataset.table.rows.source_indices[:row_count])
    adjacent = np.array([order[:-1], order[1:]])
    if not _are_correlated(residuals, adjacent):
        return None
    shuffled = np.array([order, np.roll(order, row_count // 2 - 1)])
    attributes = _find_attributes(values, adjacent, shuffled, _MIN_ADJACENT_KAPPA)
    if len(attributes) < _MIN_UNLABELED_ATTRIBUTE_COUNT:
        return None
    is_repeat = _compare_pairs(values[attributes], adjacent).all(axis=0)
    subject_count = row_count - is_repeat.sum()
    chance = _compare_pairs(values[attributes], shuffled).mean(axis=1).prod()
    is_subject = (
        is_repeat.mean() >= _MIN_REPEAT_FRACTION
        and _MIN_SUBJECT_COUNT <= subject_count < _MAX_COLLISION_COUNT / (chance + 1e-300)
        and _are_correlated(residuals, adjacent[:, is_repeat])
    )
    return Subjects(None, attributes.tolist()) if is_subject else None


def _generate_tied_pairs(
    dataset: BinnedDataset, values: NDArray, columns: Sequence[int]
) -> Iterator[tuple[int, _Pairs, _Pairs]]:
    """Yield each of `columns` that could identify subjects, with pairs of rows in its order.

    The first pairs are tied in it, and the second have adjacent values.
    """
    for column in columns:
        has_few_values = dataset.bins.occupied_bin_counts[column] < _MIN_SUBJECT_COUNT
        if has_few_values or dataset.bins.bin_frequencies[column].max() > _MAX_SUBJECT_FRACTION:
            continue
        if (np.diff(np.sort(values[column])) == 0).mean() >= _MIN_REPEAT_FRACTION:
            order, is_tied = sort_with_ties(values[column].copy())
            pairs = np.array([order[:-1], order[1:]])
            yield column, pairs[:, is_tied[1:]], pairs[:, ~is_tied[1:]]


def _count_rough_terms(model: SelectionModel, columns: set[int]) -> int:
    """Return the number of terms within `columns` that are products, or no polynomials."""
    return sum(
        columns.issuperset(dict(term)) and (len(term) > 1 or term[0][1] >= SMOOTH_FUNCTION_COUNT)
        for term in model.regression.terms[1:]
    )


def _are_correlated(residuals: NDArray, pairs: _Pairs) -> bool:
    """Return whether `residuals` are positively correlated between the rows of `pairs`."""
    products = np.sum(residuals[:, pairs[0]] * residuals[:, pairs[1]], axis=0)
    variance = np.vdot(residuals, residuals) / residuals.shape[1]
    return bool(
        products.mean() > _MIN_CORRELATION * variance
        and products.sum() > _MIN_Z_SCORE * np.sqrt(products @ products)
    )


def _compare_pairs(values: NDArray, pairs: _Pairs) -> NDArray[np.bool_]:
    return values[:, pairs[0]] == values[:, pairs[1]]


def _find_attributes(
    values: NDArray, pairs: _Pairs, control_pairs: _Pairs, min_kappa: float
) -> NDArray[np.intp]:
    """Return the columns of `values` that agree within `pairs` far more than in `control_pairs`."""
    agreement, chance = (
        _compare_pairs(values[:_MAX_COLUMN_COUNT], p[:, :: -(-p.shape[1] // _MAX_PAIR_COUNT)]).mean(
            1
        )
        for p in (pairs, control_pairs)
    )
    is_attribute = agreement - chance >= min_kappa * (1 - chance)
    return np.flatnonzero(is_attribute & (chance < _MAX_CHANCE_AGREEMENT))


def find_coordinate_columns(model: SelectionModel) -> tuple[int, int] | None:
    """Find two columns of which y and several others are smooth functions, as on a map."""
    bins = model.dataset.bins
    is_continuous = bins.is_ordered & (bins.occupied_bin_counts >= _MIN_CONTINUOUS_BIN_COUNT)
    selected = [column for column in model.columns if is_continuous[column]]
    columns = list(dict.fromkeys([*selected, *np.flatnonzero(is_continuous).tolist()]))
    columns = columns[:_MAX_COORDINATE_COUNT]
    if not selected or len(columns) < 2 + _MIN_FIELD_COUNT or bins.row_count < _MIN_MAP_ROW_COUNT:
        return None
    if model.has_independent_columns and not model.smoothers:
        return None
    row_count = min(bins.row_count, _MAX_PAIR_COUNT)
    grid = _CellGrid(assign_cells(bins, np.array(columns), row_count)[0])
    response = model.dataset.response[0, :row_count]
    joint, excess = grid.correlate_within_cells(response)
    is_candidate = (joint > _MIN_RESPONSE_CORRELATION) & (excess > _MIN_RESPONSE_EXCESS)
    if model.dataset.table.rows.times is not None:
        is_candidate &= grid.crowding < _MAX_CURVE_CROWDING
    field_counts, scores = np.zeros((2, *is_candidate.shape))
    advantages = []
    for index, column in enumerate(columns[:_MAX_FIELD_COUNT]):
        if index == _LEADING_FIELD_COUNT:
            is_candidate &= field_counts > 0
        if not is_candidate.any():
            return None
        ranks = model.dataset.bins.evaluate_ranks([column], row_count)[0]
        joint, excess = grid.correlate_within_cells(ranks)
        is_field = is_candidate & (joint > _MIN_CELL_CORRELATION)
        is_field &= excess > np.clip(1 - joint, *_JOINT_EXCESS_RANGE)
        is_field[index] = is_field[:, index] = False
        field_counts += is_field
        scores += is_field * joint
        advantages.append(joint - np.median(joint[np.tril_indices(len(columns), -1)]))
    first, second = np.unravel_index(scores.argmax(), scores.shape)
    if field_counts[first, second] < _MIN_FIELD_COUNT:
        return None
    others = [
        a[first, second] for index, a in enumerate(advantages) if index not in (first, second)
    ]
    if np.mean(others) < _MIN_ADVANTAGE:
        return None
    return min(columns[first], columns[second]), max(columns[first], columns[second])


class _CellGrid:
    """The grids of all pairs of columns, from their `cells`, of shape (columns, rows)."""

    def __init__(self, cells: NDArray[np.uint8]) -> None:
        self._cells = cells
        self._strips = (cells + GRID_SIZE * np.arange(len(cells))[:, None]).ravel()
        ones = np.ones(cells.shape[1])
        self._cell_pair_counts = np.maximum(self._sum_cell_products(ones), 1)
        self._strip_pair_counts = np.maximum(self._sum_strip_products(ones), 1)

    @property
    def crowding(self) -> NDArray[np.float64]:
        """For each pair of columns, the pairs of rows in one cell over those in a uniform grid."""
        return self._cell_pair_counts * (GRID_SIZE / self._cells.shape[1]) ** 2

    def correlate_within_cells(self, series: NDArray) -> tuple[NDArray, NDArray]:
        """Return, for each pair of columns, the correlation of `series` between rows of a cell.

        Also return its excess over the sum of that correlation for each column alone.
        """
        series = series - series.sum() / len(series)
        series /= np.sqrt(series @ series / len(series)) + 1e-300
        joint = self._sum_cell_products(series) / self._cell_pair_counts
        marginal = self._sum_strip_products(series) / self._strip_pair_counts
        margin = _SMALL_TABLE_MARGIN * (_MAX_PAIR_COUNT / len(series) - 1)
        return joint, joint - marginal - marginal[:, None] - margin

    def _sum_cell_products(self, series: NDArray) -> NDArray[np.float64]:
        totals, scratch = np.zeros((len(self._cells),) * 2), np.empty(GRID_SIZE**2, np.float32)
        sum_squared_cell_totals(self._cells, series.astype(np.float32), scratch, totals)
        return np.where(totals > 0, totals - series @ series, 0)

    def _sum_strip_products(self, series: NDArray) -> NDArray[np.float64]:
        column_count = len(self._cells)
        sums = np.bincount(self._strips, np.tile(series, column_count), GRID_SIZE * column_count)
        return np.square(sums).reshape(column_count, -1).sum(axis=1) - series @ series
