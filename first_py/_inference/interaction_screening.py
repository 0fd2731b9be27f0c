"""Screens for pure interactions, and for effects that no basis function follows.

Each search has `INTERACTION_BUDGET`. Interacting columns usually change the variance of the
residuals, so those that change it most come first. Parity does not, and is found where the budget
covers every column. It covers more on fewer rows, so an incomplete search is repeated on those.
"""

from collections.abc import Iterator, Sequence
from functools import reduce
from math import factorial, log

import numpy as np
from numpy.typing import NDArray

from first_py._data.sample_sizes import PILOT_SAMPLE_SIZE
from first_py._inference.hypotheses import (
    Hypothesis,
    make_smoother_hypothesis,
    make_term_hypothesis,
)
from first_py._inference.selection_model import SelectionModel
from first_py._kernels.gram import add_weighted_products
from first_py._kernels.histogram import (
    BIN_COUNT,
    GRID_SIZE,
    look_up_bins,
    sum_close_pair_products,
    sum_squared_cell_totals,
)
from first_py._kernels.simd import VECTOR_WIDTH
from first_py._model.basis import CUBIC, LINEAR, QUADRATIC, SMOOTH_FUNCTION_COUNT
from first_py._model.binning import BinnedColumns, Term
from first_py._model.design_matrix import as_read_only
from first_py._model.hyperparameters import (
    INTERACTION_BUDGET,
    MAX_PROPOSED_SMOOTHERS,
    MAX_PROPOSED_TERMS,
    MAX_SCREENED_OUTPUTS,
    MAX_UNSCREENED_SMOOTHER_ROWS,
    MIN_INTERACTION_COLUMNS,
    MIN_SMOOTHER_SCREEN_SCORE,
    NEIGHBOR_COUNT,
)
from first_py._model.screening import screen_terms
from first_py._parallel import check_cancelled

# An update of a grid's cell takes as long as this many multiplications.
_GRID_UPDATE_COST = 25
# Each repetition of a search uses this many times fewer rows.
_ROW_REDUCTION = 4
# A product is proposed if its χ² is within this of the largest that is expected by chance.
_CHI_SQUARE_MARGIN = 4
# The rows per block of `_sum_weighted_products`.
_BLOCK_LENGTH = 1024
_LINEAR_ONLY, _POLYNOMIALS = (LINEAR,), (LINEAR, QUADRATIC, CUBIC)


def rank_by_variance_effect(model: SelectionModel, columns: Sequence[int]) -> NDArray[np.int64]:
    """Sort `columns` by the evidence that they change the magnitude of the residuals."""
    magnitudes = np.sqrt(np.sum(model.residuals**2, axis=0))
    magnitudes = (magnitudes - magnitudes.mean()) / (magnitudes.std() + 1e-300)
    screen = screen_terms(model.dataset.bins, magnitudes[None], np.array(columns, np.int64))
    return screen.columns[np.argsort(-screen.scores.max(axis=1), kind="stable")]


def propose_products(model: SelectionModel, columns: NDArray, order: int) -> Iterator[Hypothesis]:
    """Propose products of `order` columns: polynomial in the first `columns`, linear in more."""
    bins = model.dataset.bins
    signals = model.regression.whitener.apply_transpose(model.residuals[:MAX_SCREENED_OUTPUTS])
    signals = (signals / np.sqrt(np.mean(signals**2) + 1e-300)).astype(np.float32)
    covered_counts: dict[tuple[int, ...], int] = {_LINEAR_ONLY: 0, _POLYNOMIALS: 0}
    for row_count in _generate_row_counts(bins.row_count):
        product_count = INTERACTION_BUDGET / (row_count * len(signals))
        part_count = int((product_count * factorial(order)) ** (1 / order))
        min_count = 2 * order if row_count == bins.row_count else 0
        covers_all = part_count >= SMOOTH_FUNCTION_COUNT * len(columns)
        for functions in _POLYNOMIALS, _LINEAR_ONLY:
            count = min(max(part_count // len(functions), min_count), len(columns))
            if count <= max(covered_counts[functions], covered_counts[_POLYNOMIALS]):
                continue
            covered_counts[functions] = count
            basis_indices = range(SMOOTH_FUNCTION_COUNT) if covers_all else functions
            parts = _list_parts(bins, columns[:count], basis_indices)
            for term in _find_best_products(bins, parts, signals[:, :row_count].copy(), order):
                yield make_term_hypothesis(model, term)


def _generate_row_counts(row_count: int) -> Iterator[int]:
    """Yield `row_count`, and then ever smaller counts down to `PILOT_SAMPLE_SIZE`."""
    yield row_count
    while row_count >= 2 * PILOT_SAMPLE_SIZE:
        row_count = max(row_count // _ROW_REDUCTION, PILOT_SAMPLE_SIZE)
        yield row_count


def _list_parts(
    bins: BinnedColumns, columns: NDArray, basis_indices: Sequence[int]
) -> list[tuple[int, int]]:
    """Pair `columns` with those of `basis_indices` that they can take, or with as many levels."""
    indicators = [bins.get_level_indicator(rank) for rank in range(len(basis_indices))]
    counts = np.maximum(bins.occupied_bin_counts[columns] - 1, 1).tolist()
    return [
        (column, basis_index)
        for column, count in zip(columns.tolist(), counts, strict=True)
        for basis_index in (basis_indices if bins.is_ordered.item(column) else indicators)[:count]
    ]


def _find_best_products(
    bins: BinnedColumns, parts: list[tuple[int, int]], signals: NDArray, order: int
) -> Iterator[Term]:
    """Yield the best product of `order` of `parts` on the rows of `signals`, and other outliers."""
    values = bins.evaluate_float32([(part,) for part in parts], signals.shape[1])
    columns = np.array([column for column, _ in parts])
    # One column's parts are adjacent, so a part pairs with all from this index on.
    stops = np.append(np.flatnonzero(columns[1:] != columns[:-1]) + 1, len(columns))
    first_partners = stops[stops.searchsorted(np.arange(len(columns)), "right")]
    check_cancelled()
    chi_squares = (_score_pairs if order == 2 else _score_triples)(values, first_partners, signals)
    best = chi_squares.reshape(len(parts), -1).max(axis=1)
    log_product_count = order * log(len(parts)) - log(factorial(order))
    threshold = 2 * log_product_count - _CHI_SQUARE_MARGIN + len(signals) - 1
    uses_all_rows = signals.shape[1] == bins.row_count
    ranked = np.argsort(-best, kind="stable")[:MAX_PROPOSED_TERMS].tolist()
    for rank, first in enumerate(ranked):
        if best[first] > (0 if rank == 0 and uses_all_rows else threshold):
            others = np.unravel_index(chi_squares[first].argmax(), chi_squares.shape[1:])
            yield tuple(sorted(parts[index] for index in (first, *others)))


def _score_pairs(values: NDArray, first_partners: NDArray, signals: NDArray) -> NDArray[np.float32]:
    """Return the χ² of each pair of rows of `values`; 0 unless the second is a partner."""
    starts = np.zeros(len(signals), np.int64)
    sums = _sum_weighted_products(signals, starts, values, first_partners)
    chi_squares = reduce(np.add, np.square(sums, out=sums))
    squares = np.square(values, out=values)
    (norms,) = _sum_weighted_products(np.ones_like(signals[:1]), starts, squares, first_partners)
    chi_squares /= np.add(norms, np.float32(1e-20), out=norms)
    return chi_squares


def _score_triples(
    values: NDArray, first_partners: NDArray, signals: NDArray
) -> NDArray[np.float32]:
    """Return the same for each triple, as if its rows were independent."""
    row_count = values.shape[1]
    values /= np.sqrt(np.vecdot(values, values) / row_count + np.float32(1e-20))[:, None]
    sums = (
        _sum_weighted_products(values * signal, first_partners, values, first_partners)
        for signal in signals / np.float32(row_count**0.5)
    )
    return reduce(np.add, (np.square(total, out=total) for total in sums))


def _sum_weighted_products(
    weights: NDArray, first_parts: NDArray, parts: NDArray, first_partners: NDArray
) -> NDArray[np.float32]:
    sums = np.zeros((len(weights), len(parts), len(parts)), np.float32)
    scratch = np.empty((3, _BLOCK_LENGTH), np.float32)
    add_weighted_products(weights, first_parts, parts, first_partners, scratch, sums)
    return sums


def propose_column_smoothers(
    model: SelectionModel, columns: NDArray[np.int64]
) -> Iterator[Hypothesis]:
    """Propose a smoother in each of `columns` whose bins explain the residuals, by an ANOVA."""
    bins, signals = model.dataset.bins, _normalize_residuals(model)
    counts, occupied = (
        bins.bin_frequencies[columns] * bins.row_count,
        bins.occupied_bin_counts[columns],
    )
    squares = sum(np.square(bins.sum_by_bin(columns, signal)) for signal in signals)
    dof = np.maximum(occupied - 1, 1)
    z_scores = (np.sum(squares / np.maximum(counts, 1), axis=1) - dof) / np.sqrt(2 * dof)
    z_scores[occupied < 3] = 0  # One term fits two values exactly.
    # The bins hold only the most frequent levels.
    z_scores[model.dataset.table.features.level_counts[columns] > BIN_COUNT] = np.inf
    if identifiers := model.dataset.identifier_columns:
        # The filter has removed their effect from `signals`.
        z_scores[np.isin(columns, list(identifiers))] = np.inf
    for index in _find_outlying_scores(z_scores * len(signals) ** 0.5):
        yield make_smoother_hypothesis(model, [int(columns[index])])


def propose_pair_smoothers(
    model: SelectionModel, columns: NDArray[np.int64]
) -> Iterator[Hypothesis]:
    """Propose a smoother in each pair of `columns` whose grid cells explain the residuals."""
    bins, signals = model.dataset.bins, _normalize_residuals(model).astype(np.float32)
    for row_count in _generate_row_counts(bins.row_count):
        pair_count = INTERACTION_BUDGET / _GRID_UPDATE_COST / (row_count * len(signals))
        leading = columns[: max(int((2 * pair_count) ** 0.5), MIN_INTERACTION_COLUMNS)]
        cells, frequencies = assign_cells(bins, leading, row_count)
        totals, scratch = np.zeros((len(leading),) * 2), np.empty(GRID_SIZE**2, np.float32)
        for signal in signals:
            check_cancelled()
            sum_squared_cell_totals(cells, signal[:row_count], scratch, totals)
        collision_rates = np.sum(frequencies**2, axis=1)
        variances = 2 * np.outer(collision_rates, collision_rates) / len(signals)
        z_scores = (totals / (np.sum(signals[:, :row_count] ** 2) + 1e-30) - 1) / np.sqrt(variances)
        for index in _find_outlying_scores(z_scores.ravel()):
            pair = leading[list(divmod(index, len(leading)))]
            yield make_smoother_hypothesis(model, pair.tolist())
        if len(leading) == len(columns):
            return


def propose_joint_smoother(model: SelectionModel, columns: Sequence[int]) -> Iterator[Hypothesis]:
    """Propose the smoother in all `columns`, unless approximate neighbors show nothing."""
    if model.dataset.bins.row_count > MAX_UNSCREENED_SMOOTHER_ROWS:
        signals = _normalize_residuals(model).astype(np.float32)
        products = _multiply_along_curve(
            signals.take(model.dataset.get_z_order(columns), 1)
        ).ravel()
        if products.sum() <= MIN_SMOOTHER_SCREEN_SCORE * np.sqrt(products @ products):
            return
    yield make_smoother_hypothesis(model, columns)


def _multiply_along_curve(signals: NDArray) -> NDArray[np.float32]:
    """Return the products of each row's `signals` with those of the next rows, as (lags, rows)."""
    products = np.zeros((NEIGHBOR_COUNT // 2, signals.shape[1]), np.float32)
    for lag, row in enumerate(products, 1):
        np.einsum("ij,ij->j", signals[:, :-lag], signals[:, lag:], out=row[:-lag])
    return products


def propose_smoother_extensions(
    model: SelectionModel, base_columns: Sequence[int], columns: NDArray[np.int64]
) -> Iterator[Hypothesis]:
    """Propose to extend the smoother in `base_columns` by one of `columns`.

    The evidence is that neighbors which are also close in that column have more similar residuals.
    """
    dataset, signals = model.dataset, _normalize_residuals(model).astype(np.float32)
    is_fitted = any({*smoother.columns} == {*base_columns} for smoother in model.smoothers)
    order: NDArray | slice = slice(None)
    if is_fitted or dataset.bins.row_count <= MAX_UNSCREENED_SMOOTHER_ROWS:
        neighbors = dataset.get_smoother(base_columns).get_neighbors()
        products = reduce(np.add, (signal * signal.take(neighbors) for signal in signals))
    else:
        order = dataset.get_z_order(base_columns)
        products = _multiply_along_curve(signals.take(order, 1))
        lags = np.arange(1, len(products) + 1, dtype=np.int32)[:, None]
        neighbors = np.minimum(np.arange(len(order), dtype=np.int32) + lags, len(order) - 1)
    neighbors = as_read_only(neighbors, np.int32)
    pair_multiplicity = 2 if isinstance(order, slice) else 1  # Most kNN relations are mutual.
    products = (products - products.mean()) / (products.std() + np.float32(1e-30))
    z_scores: list[float] = []
    for row_count in _generate_row_counts(neighbors.shape[1]):
        pair_count = row_count * len(neighbors)
        count = max(
            int(INTERACTION_BUDGET / _GRID_UPDATE_COST / pair_count), MIN_INTERACTION_COLUMNS
        )
        stop = min(count + -count % VECTOR_WIDTH, len(columns))
        cells = assign_cells(dataset.bins, columns[len(z_scores) : stop])[0][:, order]
        for start in range(0, len(cells), VECTOR_WIDTH):
            batch = cells[start : start + VECTOR_WIDTH]
            lanes = np.zeros((neighbors.shape[1], VECTOR_WIDTH), np.float32)
            lanes[:, : len(batch)] = batch.T
            sums = np.empty((2, VECTOR_WIDTH), np.float32)
            sum_close_pair_products(lanes, neighbors, products, row_count, sums)
            counts, totals = sums[:, : len(batch)]
            variances = pair_multiplicity * counts * (1 - counts / pair_count).clip(0) + 1
            z_scores.extend(totals / np.sqrt(variances))
    for index in _find_outlying_scores(np.array(z_scores)):
        yield make_smoother_hypothesis(model, [*base_columns, int(columns[index])])


def assign_cells(
    bins: BinnedColumns, columns: NDArray[np.int64], row_count: int | None = None
) -> tuple[NDArray[np.uint8], NDArray[np.float64]]:
    """Cut `columns` into `GRID_SIZE` quantile cells. Return the rows' cells and frequencies."""
    frequencies = bins.bin_frequencies[columns]
    midpoints = np.cumsum(frequencies, axis=1) - frequencies / 2
    cell_of_bin = np.minimum(midpoints * GRID_SIZE, GRID_SIZE - 1).astype(np.uint8)
    cells = np.empty((len(columns), row_count or bins.row_count), np.uint8)
    look_up_bins(bins.binned_values, np.array(columns, np.int64), cell_of_bin, cells)
    flat_cells = cell_of_bin + GRID_SIZE * np.arange(len(columns))[:, None]
    totals = np.bincount(flat_cells.ravel(), frequencies.ravel(), GRID_SIZE * len(columns))
    return cells, totals.reshape(len(columns), GRID_SIZE)


def _normalize_residuals(model: SelectionModel) -> NDArray[np.float64]:
    """Return the leading weighted residuals of `model`, scaled to a total variance of 1."""
    signals = model.regression.whitener.apply_sqrt_weights(model.residuals[:MAX_SCREENED_OUTPUTS])
    return signals / np.sqrt(np.vdot(signals, signals) / signals.shape[1] + 1e-300)


def _find_outlying_scores(z_scores: NDArray) -> list[int]:
    """Return the indices of the largest `z_scores` that exceed the maximum expected by chance."""
    (outliers,) = (z_scores > 1 + np.sqrt(2 * np.log(1 + len(z_scores)))).nonzero()
    return outliers[
        np.argsort(-z_scores[outliers], kind="stable")[:MAX_PROPOSED_SMOOTHERS]
    ].tolist()
