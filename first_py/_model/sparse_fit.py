"""The sparsest good fit among a regression's terms and some new ones, by algebra alone.

A stepwise search that starts from the old terms keeps them, since many together can imitate one
new term. So it starts from the new terms, in several ways.
"""

from collections.abc import Sequence
from math import log
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from first_py._kernels.regression import run_stepwise_sweeps
from first_py._model.binning import Term
from first_py._model.hyperparameters import MIN_ROWS_PER_PARAMETER, MIN_TERM_GAIN
from first_py._model.normal_equations import take_submatrix
from first_py._model.regression import BasisRegression


class SparseFit(NamedTuple):
    """The outcome of a stepwise selection.

    Attributes
    ----------
    terms
        Those after the intercept.
    rss_ratio
        Their RSS, as a fraction of that of the old regression.
    loss
        Their costs, less their log likelihood.
    """

    terms: list[Term]
    rss_ratio: float
    loss: float


class SparseSearch:
    """Selects among the terms of `regression`, each at `old_cost`, and `new_terms` at `new_costs`.

    A cost is the gain in log likelihood at which a term enters or stays.
    """

    def __init__(
        self,
        regression: BasisRegression,
        old_cost: float,
        new_terms: Sequence[Term],
        new_costs: NDArray,
    ) -> None:
        old_count, response = len(regression.terms), regression.response
        # Of linearly dependent terms the first enter, so the new ones follow the intercept.
        order = np.r_[0, old_count : old_count + len(new_terms), 1:old_count]
        self._terms = [(), *new_terms, *regression.terms[1:]]
        self._costs = np.r_[0.0, new_costs, [old_cost] * (old_count - 1)]
        self._is_new = order >= old_count
        gram, cross_products = regression.equations.extend_terms(
            regression.design, regression.evaluate_whitened(new_terms), response
        )
        scales, relative_floor = regression.output_whitening
        borders, outputs = cross_products[order] @ scales.T, scales @ response
        self._gram = np.block(
            [[take_submatrix(gram, order), borders], [borders.T, outputs @ outputs.T]]
        )
        residuals = regression.standardized_residuals
        self._output_count, self._row_count = residuals.shape
        self._rss_floor = relative_floor * len(scales) * regression.residual_dof
        self._old_rss = float(np.vdot(residuals, residuals)) + 1e-300

    def select_old_terms(self) -> SparseFit:
        """Return the fit without the new terms."""
        return self._run_stages(~self._is_new, ~self._is_new)

    def select_terms(self) -> SparseFit:
        """Return the best fit that starts from the cheapest new terms, from none, or from all.

        A later start must be better by `MIN_TERM_GAIN`, so a tie goes to the cheapest terms.
        """
        is_new, is_any = self._is_new, np.ones_like(self._is_new)
        is_cheapest = is_new & (self._costs == self._costs[is_new].min())
        best = self._run_stages(is_cheapest, is_new, is_any)
        for is_initial in ~is_any, is_new:
            fit = self._run_stages(is_initial, is_new, is_any)
            best = fit if fit.loss < best.loss - MIN_TERM_GAIN else best
        return best

    def _run_stages(self, is_initial: NDArray, *eligible_masks: NDArray) -> SparseFit:
        """Fit the terms in `is_initial`, and select stepwise from each of `eligible_masks`."""
        matrix, is_active = self._gram.copy(), np.zeros(len(self._terms), bool)
        for stage, is_eligible in enumerate([is_initial | (self._costs == 0), *eligible_masks]):
            run_stepwise_sweeps(
                matrix,
                # A term of infinite norm counts as linearly dependent.
                np.where(is_eligible, self._gram.diagonal()[: len(is_active)], np.inf),
                is_active,
                stage == 0,
                self._costs,
                self._costs,
                float(self._row_count),
                self._rss_floor,
                max(self._row_count // MIN_ROWS_PER_PARAMETER, 2),
            )
        rss = matrix.diagonal()[len(is_active) :].clip(0).sum()
        log_likelihood = -self._output_count * self._row_count / 2 * log(rss + self._rss_floor)
        loss = self._costs @ is_active - log_likelihood
        terms = [self._terms[index] for index in np.flatnonzero(is_active)[1:]]
        return SparseFit(terms, float(rss / self._old_rss), float(loss))
