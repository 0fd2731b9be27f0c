"""What a polynomial chaos expansion takes from the selection model.

The model's sparse regression supplies the row whitening, extra basis functions, and the starting
point of the fit.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from first_py._data.sample_sizes import PILOT_SAMPLE_SIZE
from first_py._inference.design import DesignDiagnostics
from first_py._inference.selection_model import SelectionModel
from first_py._model.binning import Term
from first_py._model.hyperparameters import AUXILIARY_ALPHA
from first_py._sobol.chaos_basis import (
    MultiIndices,
    UnivariateBasis,
    assign_bins,
    build_categorical_basis,
    build_ordered_basis,
)
from first_py._sobol.chaos_fit import InitialEstimate

# A term that adds this to the log likelihood is significant, even as the best of the dictionary.
_MIN_LOG_LIKELIHOOD_GAIN = -2 * np.log(AUXILIARY_ALPHA)
# A basis gets at most so many extra functions of each kind, since each one multiplies the number
# of candidate terms: the main effects of the first outputs, and functions used in interactions.
_MAX_MAIN_EFFECT_FUNCTIONS = 4
_MAX_INTERACTION_FUNCTIONS = 4
# The terms that start a surrogate's fit. Each keeps its values on every row.
_MAX_SUGGESTED_TERMS = 64
# The regression's residual variance is only a starting value, so it is kept away from 0 and 1.
_INITIAL_NOISE_BOUNDS = 1e-3, 0.5
# A marginal correlation counts by how much its squared z score exceeds this, which is a z of 4.
_MARGINAL_CHI_SQUARE_THRESHOLD = 16


class SearchFindings(NamedTuple):
    """The significant functions of the selection model, each of shape (rows,).

    Attributes
    ----------
    extra_functions
        For each column, functions that polynomials may approximate poorly.
    terms
        For each term, its function of each of its columns.
    """

    extra_functions: list[list[NDArray]]
    terms: list[dict[int, NDArray]]


def collect_findings(
    model: SelectionModel,
    columns: Sequence[int],
    interactions: Iterable[tuple[int, ...]],
    row_count: int,
) -> SearchFindings:
    """Return the findings of `model` on its first `row_count` rows, by index into `columns`.

    `interactions` are sets of columns that `model` lacks.
    """
    bins, significant_terms = model.dataset.bins, _find_significant_terms(model)
    extra_functions = [
        [
            function[:row_count]
            for function in _evaluate_extra_functions(model, significant_terms, c)
        ]
        for c in columns
    ]
    index_of_column = {column: index for index, column in enumerate(columns)}
    terms = [
        {index_of_column[part[0]]: bins.evaluate_terms([(part,)])[0, :row_count] for part in term}
        for term in list(significant_terms.values())[:_MAX_SUGGESTED_TERMS]
    ]
    terms += [
        {index_of_column[column]: bins.binned_values[column, :row_count] for column in members}
        for members in interactions
    ]
    return SearchFindings(extra_functions, terms)


def build_row_whitener(model: SelectionModel) -> Callable[[NDArray], NDArray]:
    """Return a function that whitens an array of shape (series, rows), and may overwrite it.

    It applies the whitening of `model` and projects out the constant. With groups it also
    subtracts a fraction of each group's mean: the GLS transform for random intercepts.
    """
    dataset, regression, whitener = model.dataset, model.regression, model.regression.whitener

    def decorrelate_rows(values: NDArray) -> NDArray:
        whitened = whitener.whiten(values)
        if not dataset.has_groups:
            return whitened
        return whitener.remove_random_intercepts(whitened, regression.intraclass_correlation)

    constant = decorrelate_rows(np.ones((1, regression.bins.row_count)))[0]
    constant = constant / np.linalg.norm(constant)

    def whiten_rows(values: NDArray) -> NDArray:
        whitened = decorrelate_rows(values)
        for series, projection in zip(whitened, whitened @ constant, strict=True):
            series -= projection * constant  # in place, to save memory
        return whitened

    return whiten_rows


def build_bases(
    model: SelectionModel, design: DesignDiagnostics, columns: Sequence[int]
) -> list[UnivariateBasis]:
    """Return a basis for each of `columns`.

    That of an ordered column includes the significant functions of `model`, such as steps and
    oscillations, which polynomials approximate poorly.
    """
    bins, significant_terms = model.dataset.bins, _find_significant_terms(model)
    bases = []
    for column in columns:
        if bins.is_ordered[column]:
            values = design.get_column_values(column)
            functions = _evaluate_extra_functions(model, significant_terms, column)
            basis = build_ordered_basis(assign_bins(values), design.weights, values, functions)
        else:
            bin_indices = assign_bins(bins.binned_values[column])
            basis = build_categorical_basis(bin_indices, design.weights)
        bases.append(basis)
    return bases


def _find_significant_terms(model: SelectionModel) -> dict[int, Term]:
    """Return the significant non-constant terms of `model` by index, the strongest first."""
    regression = model.regression
    gains = regression.partial_sums_of_squares / (
        2 * (regression.noise_variance + regression.variance_floor)
    )
    return {
        index: regression.terms[index]
        for index in np.argsort(-gains, kind="stable")
        if index > 0 and gains[index] > _MIN_LOG_LIKELIHOOD_GAIN
    }


def _evaluate_extra_functions(
    model: SelectionModel, terms: Mapping[int, Term], column: int
) -> list[NDArray]:
    """Return the main effects of `column` in `terms`, and its functions in their interactions."""
    bins = model.dataset.bins
    main_terms = {
        index: term for index, term in terms.items() if len(term) == 1 and term[0][0] == column
    }
    coefficients = model.regression.coefficients[list(main_terms), :_MAX_MAIN_EFFECT_FUNCTIONS]
    main_effects = coefficients.T @ bins.evaluate_terms(list(main_terms.values()))
    interaction_functions = dict.fromkeys(
        ((column, function),)
        for term in terms.values()
        for term_column, function in term
        if len(term) > 1 and term_column == column
    )
    univariate_terms = list(interaction_functions)[:_MAX_INTERACTION_FUNCTIONS]
    return [*main_effects, *bins.evaluate_terms(univariate_terms)]


def match_regression_terms(
    model: SelectionModel, columns: Sequence[int], bases: Sequence[UnivariateBasis]
) -> MultiIndices:
    """Return, for each non-constant term of `model`, the most similar term in `bases`.

    In each of `columns`, the match is the basis function of the largest absolute covariance.
    """
    regression_terms, bins = model.regression.terms[1:], model.dataset.bins
    terms = np.zeros((len(regression_terms), len(columns)), np.int16)
    for basis_index, (column, basis) in enumerate(zip(columns, bases, strict=True)):
        univariate_terms = {
            term_index: ((column, function),)
            for term_index, term in enumerate(regression_terms)
            for term_column, function in term
            if term_column == column
        }
        representative_rows = np.empty(len(basis.probabilities), np.intp)
        representative_rows[basis.bin_indices] = np.arange(bins.row_count)
        bin_values = bins.evaluate_terms(list(univariate_terms.values()))[:, representative_rows]
        covariances = bin_values * basis.probabilities @ basis.functions.T
        terms[list(univariate_terms), basis_index] = np.abs(covariances).argmax(axis=1) + 1
    return terms


def build_initial_estimate(
    model: SelectionModel,
    columns: Sequence[int],
    matched_terms: MultiIndices,
    interactions: Mapping[tuple[int, ...], float],
    output_transform: NDArray,
) -> InitialEstimate:
    """Return the starting point for a fit of ``output_transform @ response`` in `columns`.

    `matched_terms` is from `match_regression_terms`. `interactions` maps sets of columns that
    `model` lacks to their variance fractions.
    """
    dataset, regression = model.dataset, model.regression
    residuals = output_transform @ regression.residuals
    noise_variance = float(np.mean(residuals**2).clip(*_INITIAL_NOISE_BOUNDS))

    coefficients = regression.coefficients @ output_transform.T
    term_variances = np.mean(coefficients**2, axis=1) * regression.values.var(axis=1)
    interaction_terms = np.array([np.isin(columns, members) for members in interactions], np.int16)
    terms = np.vstack([matched_terms, *interaction_terms])
    column_variances = np.append(term_variances[1:], list(interactions.values())) @ (terms > 0)

    # In a fractional factorial design, the regression may have selected an interaction in place of
    # the column that is aliased with it. The marginal correlation still shows that column.
    z_scores = dataset.bins.compute_correlation_scores(output_transform[0] @ dataset.response)
    excess_chi_squares = z_scores[list(columns)] ** 2
    excess_chi_squares -= _MARGINAL_CHI_SQUARE_THRESHOLD * noise_variance
    marginal_variances = excess_chi_squares / min(dataset.bins.row_count, PILOT_SAMPLE_SIZE)
    column_variances = np.maximum(column_variances, marginal_variances).clip(None, 1)
    return InitialEstimate(
        column_variances=column_variances + noise_variance / len(columns),
        noise_variance=noise_variance / 2,
        terms=terms,
        design_effect=regression.design_effect * model.serial_effect,
    )
