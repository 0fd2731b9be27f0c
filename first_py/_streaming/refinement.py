"""Giving a sample the precision of all the rows of a table.

Take a pool of terms B, and let y = B b + r on the sample, with r orthogonal to B. One pass gives
the normal equations of all rows, and so their coefficients β. If those have s² times the variance
of b, then the response B β + s r has, on the sample:

- for a term in the pool, the estimate and the standard error of all rows;
- for any other term, the test statistic of the sample.

So every test on it is valid, and the pool only decides where there is power. The same pass screens
all columns, and what it finds joins the pool for the next one.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from math import log

import numpy as np
from numpy.typing import NDArray

from first_py._data.sampling import HashSampler, RowStream
from first_py._inference.drop_one_test import list_control_terms
from first_py._inference.hypotheses import compute_kind_costs
from first_py._inference.interaction_screening import rank_by_variance_effect
from first_py._inference.projections import get_replacement_terms
from first_py._inference.selection_model import SelectionModel
from first_py._kernels.simd import VECTOR_WIDTH
from first_py._model.binning import Term
from first_py._model.dataset import NoiseReduction
from first_py._model.hyperparameters import (
    HYPOTHESES_PER_COLUMN,
    MAX_POOL_SIZE,
    MAX_POOLED_COLUMN_COUNT,
    MAX_POOLED_LEVEL_COUNT,
    MIN_POOLED_TERM_SUPPORT,
    SAFE_P_VALUE_RATIO,
)
from first_py._model.screening import ScreeningScores, score_histograms, sum_histograms
from first_py._model.stepwise import list_parent_terms, list_shifted_products
from first_py._streaming.encoder import BatchEncoder
from first_py._streaming.passes import PassSums, ResidualPass, merge_sums

# The Gram matrix of a pass has single precision. This multiple of its diagonal keeps it definite.
_RIDGE = 1e-6


class StreamedFit:
    """The least-squares fit, on the rows of `stream`, of a pool of terms that starts from `model`.

    Attributes
    ----------
    noise_fraction
        s²: the variance of an estimate from the stream, over that of one from the sample.
    is_pool_truncated
        Whether terms were left out for exceeding `MAX_POOL_SIZE`.
    """

    def __init__(
        self, model: SelectionModel, sampler: HashSampler, stream: RowStream, encoder: BatchEncoder
    ) -> None:
        self._sampler = sampler
        self._dataset, self._stream, self._encoder = model.dataset, stream, encoder
        self._pool, self._coefficients = model.regression, model.regression.coefficients
        self._row_count = round(stream.row_count)
        self.noise_fraction = model.dataset.table.row_count / stream.row_count
        self._estimated_term_count = 0  # the leading terms of the pool that a pass has estimated
        self.is_pool_truncated = False
        self._prepared_factors: set[int] = set()
        self._controlled_factors: set[int] = set()
        self._screened_parents: set[Term] = set()

    @property
    def is_complete(self) -> bool:
        """Whether every term that the tests need has the coefficient of all rows."""
        return self._estimated_term_count == len(self._pool.terms) and not self.is_pool_truncated

    def transfer_model(self, model: SelectionModel) -> SelectionModel:
        """Return `model` fitted to the response that has the precision of the stream."""
        pool, dataset = self._pool, self._dataset
        unwhiten = pool.whitener.remove_sqrt_weights
        fitted_values = pool.design.combine_terms(self._coefficients)
        reduction = NoiseReduction(
            dataset.record_stream(self._row_count, self.noise_fraction),
            unwhiten(fitted_values + pool.residuals),
            pool.terms[1 : self._estimated_term_count],
        )
        response = unwhiten(fitted_values + self.noise_fraction**0.5 * pool.residuals)
        return replace(model, dataset=reduction.observed.reduce_noise(response, reduction)).refit()

    def prepare_tests(self, model: SelectionModel) -> None:
        """Pool what the tests of the factors of `model` condition on, if the factors have changed.

        A term outside the pool can explain away nothing that only the stream shows.
        """
        if not self._estimated_term_count or set(model.factors) - self._prepared_factors:
            self._prepared_factors.update(model.factors)
            self._extend_pool(_generate_required_terms(model))

    def add_controls(self, model: SelectionModel, factor: int, term: Term) -> None:
        """Pool the terms that might explain away the narrow pass of `factor` by `term`, once."""
        if factor not in self._controlled_factors and not model.has_independent_columns:
            self._controlled_factors.add(factor)
            self._extend_pool([term, *list_control_terms(model, factor, term)])

    def run_pass(self, model: SelectionModel, level: float) -> None:
        """Estimate the pool on the stream, and add the terms that might pass at `level`."""
        pool, bins = self._pool, self._dataset.bins
        standardization, parents = pool.output_whitening.matrix, self._choose_parents(model)
        residual_pass = ResidualPass(
            self._stream,
            self._encoder,
            bins.replace_rows(bins.binned_values[:, :0]),
            pool.terms,
            self._coefficients,
            standardization,
            parents,
        )
        sums = self._sampler.fold_stream(self._stream, residual_pass.sum_batch, merge_sums)
        # The sample's weights have a mean of 1.
        ratio = bins.row_count / sums.total_weight
        gram = np.asarray(sums.gram)
        step = np.linalg.solve(gram + _RIDGE * np.diag(gram.diagonal()), sums.gradient)
        self._coefficients = self._coefficients + step
        self._row_count, self._estimated_term_count = sums.row_count, len(pool.terms)
        sample_square = pool.noise_variance * bins.row_count + 1e-300
        self.noise_fraction = min(ratio**2 * sums.total_square / sample_square, 1.0)
        change = standardization @ pool.design.combine_terms(step)
        screen = self._screen_columns(sums, ratio, change, parents)
        self._extend_pool(_select_promising_terms(model, screen, level))

    @property
    def _relative_variance(self) -> float:
        """The variance of the reduced noise, in units of the sample's. The floor is not reduced."""
        floor = self._pool.output_whitening.relative_floor
        return self.noise_fraction * (1 - floor) + floor

    def _choose_parents(self, model: SelectionModel) -> list[Term]:
        """Return one batch of the parent terms that no pass has screened.

        Spare lanes go to unselected columns, which finds pairs that have no main effects.
        """
        parents = list_parent_terms(model.regression, VECTOR_WIDTH)
        if not self._estimated_term_count:
            columns = rank_by_variance_effect(model, range(len(model.dataset.factor_of_column)))
            parents += map(model.dataset.bins.get_linear_term, columns[:VECTOR_WIDTH].tolist())
        parents += [
            term for term in self._pool.terms[self._estimated_term_count :] if len(term) == 1
        ]
        new_parents = [
            term for term in dict.fromkeys(parents) if term not in self._screened_parents
        ]
        self._screened_parents.update(new_parents[:VECTOR_WIDTH])
        return new_parents[:VECTOR_WIDTH]

    def _screen_columns(
        self, sums: PassSums, ratio: float, change: NDArray, parents: list[Term]
    ) -> ScreeningScores:
        """Score all columns against the residuals of the pass, less the fit's later `change`."""
        bins, scale = self._dataset.bins, self._relative_variance**-0.5
        signals = (-scale * self._pool.whitener.apply_transpose(change)).astype(np.float32)
        univariate, products = histograms = sum_histograms(bins, signals, parents)
        univariate += np.float32(scale * ratio) * sums.univariate
        # The last plane has the squares of the parents, which must stay those of the sample.
        products[:, :-1] += np.float32(scale * ratio) * np.asarray(sums.products)[:, :-1]
        return score_histograms(bins, histograms, parents, compute_kind_costs(len(parents)))

    def _extend_pool(self, terms: Iterable[Term]) -> None:
        pooled = set(self._pool.terms)
        new_terms = [term for term in dict.fromkeys(terms) if term not in pooled]
        if len(pooled) + len(new_terms) > MAX_POOL_SIZE:
            self.is_pool_truncated = True
            return
        self._pool = self._pool.add_terms(new_terms)
        padding = len(self._pool.terms) - len(self._coefficients)
        self._coefficients = np.pad(self._coefficients, ((0, padding), (0, 0)))


def _generate_required_terms(model: SelectionModel) -> Iterator[Term]:
    """Yield the terms of `model`, those that may replace a factor, and those that screens miss."""
    dataset, bins = model.dataset, model.dataset.bins
    yield from model.regression.terms
    yield from list_shifted_products(model.regression)
    if not model.has_independent_columns:
        for factor in model.factors:
            yield from get_replacement_terms(model, factor)
    # A screen underrates a column that is correlated with the fit.
    correlated_columns = np.flatnonzero(model.is_correlated)[:MAX_POOLED_COLUMN_COUNT]
    yield from map(dataset.bins.get_linear_term, correlated_columns.tolist())
    # A screen proposes too few of the levels of one column.
    for column in model.columns:
        level_count = 0 if bins.is_ordered[column] else int(bins.occupied_bin_counts[column])
        for rank in range(min(level_count - 1, MAX_POOLED_LEVEL_COUNT)):
            yield ((column, bins.get_level_indicator(rank)),)


def _select_promising_terms(
    model: SelectionModel, screen: ScreeningScores, level: float
) -> Iterator[Term]:
    """Yield the terms of `screen` that might pass at `level`, or improve the fit of `model`."""
    margins = screen.scores - model.column_costs[:, None] + log(min(SAFE_P_VALUE_RATIO * level, 1))
    is_promising = margins > 0
    options = (-margins).argsort(axis=1, kind="stable")
    # An unselected column needs only enough terms to enter. Its fit is refined once it has.
    is_limited = np.isin(screen.columns, model.columns, invert=True)
    is_promising[
        np.flatnonzero(is_limited)[:, None], options[is_limited, HYPOTHESES_PER_COLUMN:]
    ] = 0
    rows, options = is_promising.nonzero()
    order = (-margins[rows, options]).argsort(kind="stable")
    bins = model.dataset.bins
    for term in screen.get_terms(bins, rows[order], options[order])[0]:
        squares = np.square(bins.evaluate_terms([term])[0])
        if squares.sum() ** 2 >= MIN_POOLED_TERM_SUPPORT * (squares @ squares):
            yield term
