"""Unselected factors that the data cannot tell from a selected one.

A drop-one test shows that a factor carries information. It never compares the factor with a near
copy, which could carry the same. Here each correlated candidate takes the factor's place in the
model, and a paired test compares the two fits' squared errors (Vuong, 1989).
"""

from collections.abc import Sequence
from functools import cache
from itertools import batched
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from first_py._inference.model_tasks import map_model_tasks
from first_py._inference.selection_model import SelectionModel
from first_py._kernels.histogram import BIN_COUNT, BIN_SUBDIVISIONS
from first_py._kernels.regression import COLLINEARITY_TOLERANCE
from first_py._model.basis import MISSING_BIN, get_basis_dictionary
from first_py._model.binning import BinnedColumns
from first_py._model.hyperparameters import (
    EQUIVALENT_SCREENING_ROWS,
    FREE_TERM_COUNT,
    MAX_COSINE_COUNT,
    MAX_EQUIVALENT_COUNT,
    MIN_CURVED_EQUIVALENT_R2,
    MIN_EQUIVALENT_R2,
    MIN_RECOVERED_FRACTION,
    REJECTION_Z_SCORE,
    ROWS_PER_COSINE,
)
from first_py._model.regression import BasisRegression
from first_py._parallel import check_cancelled

# The values of the proxies in one batch of candidates.
_MAX_BATCH_SIZE = 1 << 19


class Comparison(NamedTuple):
    """The paired z score of the errors with `candidate` in place of a factor; below 0 is better."""

    z_score: float
    candidate: int


def find_equivalents(model: SelectionModel) -> dict[int, list[Comparison]]:
    """Return, for each factor of `model` that has any, its equivalents, the best fitting first."""
    dataset, candidates, equivalents = model.dataset, _screen_candidates(model), {}
    results = map_model_tasks(
        model,
        lambda model, factor: _compare_columns(model, factor, candidates[factor]),
        list(candidates),
    )
    for factor, comparisons in zip(candidates, results, strict=True):
        best_z_scores: dict[int, float] = {}
        for column, z_score in comparisons:
            best_z_scores.setdefault(int(dataset.factor_of_column[column]), z_score)
        if best_z_scores:
            equivalents[factor] = [Comparison(z, other) for other, z in best_z_scores.items()]
    return equivalents


def _screen_candidates(model: SelectionModel) -> dict[int, list[int]]:
    """Return, for each selected factor, the unselected columns that are correlated with it."""
    dataset, bins = model.dataset, model.dataset.bins
    is_candidate = np.ones(len(dataset.factor_of_column), bool)
    is_candidate[model.columns] = False
    candidates = np.flatnonzero(is_candidate)
    if not len(candidates) or not model.factors:
        return {}
    rows = slice(None, None, -(-bins.row_count // EQUIVALENT_SCREENING_ROWS))
    targets, target_columns = _build_screening_targets(model, rows)
    positions = bins.binned_values[:, rows][candidates]
    linear = _standardize(positions.astype(np.float32))
    # A parabola follows a U shape, and also the missing values, which have the last bin.
    quadratic = np.square(linear)
    quadratic -= np.vecdot(quadratic, linear)[:, None] * linear
    quadratic[bins.occupied_bin_counts[candidates] <= 2] = 0
    r2 = np.square(linear @ targets.T)
    curved_r2 = r2 + np.square(_standardize(quadratic) @ targets.T)
    r2 = np.where(curved_r2 > MIN_CURVED_EQUIVALENT_R2, curved_r2, r2)
    has_many_levels = ~bins.is_ordered & (bins.occupied_bin_counts > 2)
    for index in np.flatnonzero(has_many_levels[candidates]):
        r2[index] = _compute_correlation_ratios(positions[index] // BIN_SUBDIVISIONS, targets)
    # On few rows, the largest chance correlation is not small.
    threshold = max(MIN_EQUIVALENT_R2, 2 * np.log(r2.size + 1) / targets.shape[1])
    screened = {}
    for factor in model.factors:
        best = r2[:, dataset.factor_of_column[target_columns] == factor].max(axis=1, initial=0)
        correlated = np.flatnonzero(best > threshold)
        if len(correlated):
            order = np.argsort(-best[correlated], kind="stable")[:MAX_EQUIVALENT_COUNT]
            screened[factor] = candidates[correlated[order]].tolist()
    return screened


def _build_screening_targets(
    model: SelectionModel, rows: slice
) -> tuple[NDArray[np.float32], list[int]]:
    """Return each selected column's ranks and strongest basis function, and their columns."""
    bins, strongest = model.dataset.bins, dict[int, int]()
    for term in model.regression.ranked_terms:
        for column, function in term:
            strongest.setdefault(column, function)
    ordered = [column for column in model.columns if bins.is_ordered[column]]
    tables = get_basis_dictionary().get_tables(list(strongest.values()))
    targets = [bins.binned_values[column, rows] for column in ordered]
    targets += [
        table[bins.binned_values[column, rows] // BIN_SUBDIVISIONS]
        for column, table in zip(strongest, tables, strict=True)
    ]
    row_count = len(range(bins.row_count)[rows])
    return _standardize(np.array(targets, np.float32).reshape(-1, row_count)), [
        *ordered,
        *strongest,
    ]


def _standardize(series: NDArray[np.float32]) -> NDArray[np.float32]:
    """Center each row of `series` and scale it to unit length, in place."""
    series -= series.mean(axis=1, keepdims=True)
    series /= np.sqrt(np.einsum("ij,ij->i", series, series))[:, None] + np.float32(1e-20)
    return series


def _compute_correlation_ratios(codes: NDArray, targets: NDArray) -> NDArray[np.float64]:
    """Return the adjusted R² of each of the standardized `targets` on the levels in `codes`."""
    counts = np.bincount(codes)
    indicators = (codes == np.flatnonzero(counts)[:, None]).astype(np.float32)
    explained = np.square(targets @ indicators.T) @ (1 / counts[counts > 0])
    return 1 - (1 - explained) * (len(codes) - 1) / max(len(codes) - len(indicators), 0.5)


def _compare_columns(
    model: SelectionModel, factor: int, candidates: list[int]
) -> list[tuple[int, float]]:
    """Return those of `candidates` that are equivalent to `factor`, each with its z score."""
    regression, indices = model.regression, model.get_term_indices(factor)
    if not indices:
        return []
    factor_columns = model.dataset.get_columns([factor])
    base = regression.restrict_terms(regression.columns.difference(factor_columns))
    gain = regression.compute_partial_sum_of_squares(indices)
    proxies = _ProxyTerms(regression, indices, factor_columns)
    # The factor is binned as its candidates are, so that a copy of it has exactly its errors.
    columns = factor_columns + candidates if len(factor_columns) == 1 else candidates
    reference = None if len(factor_columns) == 1 else np.square(regression.residuals).sum(axis=0)
    comparisons = []
    for batch in batched(columns, proxies.batch_size, strict=False):
        check_cancelled()
        errors = _compute_squared_errors(base, proxies.evaluate(np.array(batch)))
        reference = errors[0] if reference is None else reference
        differences = errors - reference
        losses = differences.sum(axis=1)
        z_scores = losses / np.sqrt(
            _estimate_sum_variances(model, differences) + (1e-4 * gain) ** 2
        )
        is_equivalent = (losses <= (1 - MIN_RECOVERED_FRACTION) * gain) & (
            z_scores < REJECTION_Z_SCORE
        )
        comparisons += [
            (batch[index], z_scores.item(index))
            for index in np.flatnonzero(is_equivalent)
            if batch[index] not in factor_columns
        ]
    return sorted(comparisons, key=lambda comparison: round(comparison[1], 3))


class _ProxyTerms:
    """The terms of a factor, with its basis functions replaced by their regression on a column.

    That regression is leave-one-out and y plays no part in it, so a candidate cannot overfit.
    """

    def __init__(
        self, regression: BasisRegression, indices: list[int], factor_columns: Sequence[int]
    ) -> None:
        self._bins, self._whitener = regression.bins, regression.whitener
        indices = sorted(indices, key=regression.partial_sums_of_squares.item, reverse=True)
        terms = [regression.terms[index] for index in indices]
        own = [tuple([part for part in term if part[0] in factor_columns]) for term in terms]
        others = [tuple([part for part in term if part[0] not in factor_columns]) for term in terms]
        self._own_values, self._other_values = map(self._bins.evaluate_float32, (own, others))
        self._functions = sorted({f for term in own[:FREE_TERM_COUNT] for _, f in term})
        self._combinations = np.eye(len(terms), dtype=np.float32)
        ratios = regression.coefficients[indices[FREE_TERM_COUNT:]].T
        if len(ratios) < ratios.shape[1]:
            self._combinations = self._combinations[: FREE_TERM_COUNT + len(ratios)]
            ratios = ratios / (np.linalg.norm(ratios, axis=1, keepdims=True) + 1e-300)
            self._combinations[FREE_TERM_COUNT:, FREE_TERM_COUNT:] = ratios
        self.batch_size = max(_MAX_BATCH_SIZE // self._own_values.size, 1)

    def evaluate(self, columns: NDArray[np.int64]) -> NDArray[np.float32]:
        """Return the whitened proxies from each of `columns`, of shape (columns, terms, rows)."""
        bins, values = self._bins, self._own_values
        sums = np.stack([bins.sum_by_bin(columns, series) for series in values], axis=1)
        fitted, leverages = _smooth_bin_sums(bins, columns, sums, self._functions)
        # A row that is alone in its level gets 0, which is the mean of a centered function.
        scales = np.where(leverages < 0.999, 1 / np.maximum(1 - leverages, 1e-3), 0)
        tables = np.concatenate([fitted, leverages[:, None]], axis=1) * scales[:, None]
        proxies = np.empty((len(columns), len(self._combinations), bins.row_count), np.float32)
        for column, table, combined in zip(
            columns, tables.astype(np.float32), proxies, strict=True
        ):
            looked_up = table.take(bins.binned_values[column] // BIN_SUBDIVISIONS, 1)
            smoothed = looked_up[:-1] - looked_up[-1] * values
            np.matmul(self._combinations, smoothed * self._other_values, out=combined)
        return self._whitener.whiten(proxies.reshape(-1, bins.row_count)).reshape(proxies.shape)


def _smooth_bin_sums(
    bins: BinnedColumns, columns: NDArray[np.int64], sums: NDArray, functions: list[int]
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Return the means by bin for `sums` (columns, series, bins), and a row's leverage by bin.

    A column with many distinct values is smoothed by cosines, and by the basis `functions` that
    made the series, in both directions.
    """
    counts = np.rint(bins.bin_frequencies[columns] * np.float64(bins.row_count))
    leverages = 1 / np.maximum(counts, 1)
    means = sums * leverages[:, None]
    cosine_count = min(bins.row_count // ROWS_PER_COSINE, MAX_COSINE_COUNT) + 2
    is_smoothed = bins.is_ordered[columns] & (bins.occupied_bin_counts[columns] > cosine_count)
    if is_smoothed.any():
        tables = get_basis_dictionary().get_tables(functions)[:, :MISSING_BIN]
        tables = np.pad(
            np.vstack([tables, tables[:, ::-1]]), ((0, 0), (0, BIN_COUNT - MISSING_BIN))
        )
        design = np.vstack([tables, _build_cosine_design(cosine_count)])
        # Columns with the same histogram share one solution.
        profiles = bins.profiles.profile_of_column[columns[is_smoothed]]
        _, distinct, inverse = np.unique(profiles, return_index=True, return_inverse=True)
        grams = design * counts[is_smoothed][distinct, None] @ design.T
        grams += 1e-8 * grams.trace(axis1=1, axis2=2)[:, None, None] * np.eye(len(design))
        solved = np.linalg.inv(grams) @ design
        leverages[is_smoothed] = np.einsum("fb,cfb->cb", design, solved)[inverse]
        means[is_smoothed] = sums[is_smoothed] @ design.T @ solved[inverse]
    return means, leverages


@cache
def _build_cosine_design(cosine_count: int) -> NDArray[np.float64]:
    """Return cosines, a linear function and the missing indicator, of shape (functions, bins)."""
    design = np.zeros((cosine_count + 2, BIN_COUNT))
    angles = np.outer(range(cosine_count), np.linspace(0, np.pi, MISSING_BIN))
    design[:-1, :MISSING_BIN] = np.vstack([np.cos(angles), np.linspace(-1, 1, MISSING_BIN)])
    design[-1, MISSING_BIN] = 1
    return design


def _compute_squared_errors(base: BasisRegression, proxies: NDArray) -> NDArray[np.float64]:
    """Return the squared errors by row of `base` with each of `proxies` (sets, terms, rows)."""
    set_count, term_count, row_count = proxies.shape
    borders = base.design.multiply_terms(proxies.reshape(-1, row_count))
    borders = borders.T.reshape(set_count, term_count, -1)
    proxies, projections = proxies.astype(np.float64), borders @ base.inverse_gram
    grams = proxies @ proxies.mT
    # The ridge term zeroes the slope of a proxy that the other terms span.
    ridge = COLLINEARITY_TOLERANCE * grams * np.eye(term_count) + 1e-100 * np.eye(term_count)
    slopes = np.linalg.solve(
        grams - projections @ borders.mT + ridge, proxies @ base.residuals.T
    ).mT
    residuals = (base.residuals - slopes @ proxies).reshape(-1, row_count)
    corrections = (slopes @ projections).reshape(len(residuals), -1)
    residuals = base.design.subtract_from(residuals, -corrections.T)
    return np.square(residuals, out=residuals).reshape(set_count, -1, row_count).sum(axis=1)


def _estimate_sum_variances(model: SelectionModel, differences: NDArray) -> NDArray[np.float64]:
    """Return the variance of the sum of each row of `differences`, allowing for groups."""
    deviations = differences - differences.mean(axis=1, keepdims=True)
    variances, whitener = np.vecdot(deviations, deviations), model.regression.whitener
    if whitener.group_starts is None:
        return variances
    return np.maximum(variances, np.square(whitener.sum_by_group(deviations)).sum(axis=1))
