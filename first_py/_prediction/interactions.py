"""The pairs of factors that act together, and what the model loses if they may not.

The model's blocks are refitted with the most flexible main effects, so that a product of dependent
columns cannot pass for an interaction by fitting what their own curves missed.
"""

from collections import defaultdict
from collections.abc import Sequence
from itertools import combinations
from math import comb

import numpy as np
from numpy.typing import NDArray
from scipy.special import chdtrc

from first_py._prediction import hyperparameters
from first_py._prediction.blocks import Block
from first_py._prediction.fitting import build_link_problem
from first_py._prediction.gram import invert_cholesky
from first_py._prediction.link import (
    LinkFit,
    LinkProblem,
    apply_inverse_link,
    compute_variance_function,
    fit_link,
)
from first_py._prediction.predictor import Predictor
from first_py._prediction.target import TrainingTarget
from first_py._prediction.trainer import Trainer
from first_py.results import Interaction

# The family-wise level of the tests, over all pairs of the model's factors.
_ALPHA = 0.01
# With little noise any misfit is significant, so a pair also needs this fraction of the signal.
_MIN_IMPORTANCE = 0.002


def find_interactions(
    trainer: Trainer,
    factors: Sequence[int],
    target: TrainingTarget,
    link: str,
    predictor: Predictor,
) -> tuple[Interaction, ...]:
    """Return the significant pairs of `factors` in `predictor`, the strongest first.

    `link` is the option of `first`. A log link that was chosen automatically must not change what
    additive means, so the pairs are then those of y itself.
    """
    training, (blocks, prior_variances) = trainer.training, trainer.select_blocks(factors)
    names = [training.table.features.names[factor] for factor in training.factor_of_column]
    terms_by_pair, start = defaultdict[tuple[str, ...], list[int]](list), 1
    for block in blocks:
        for pair in combinations(dict.fromkeys(names[c] for c in sorted(block.columns)), 2):
            terms_by_pair[pair] += range(start, start + len(block.terms))
        start += len(block.terms)
    importances = _measure_smoothers(predictor, target, training.weights)
    signal_fraction = sum(importances.values())
    if terms_by_pair or importances:
        fine_blocks = _list_missing_fine_blocks(trainer, blocks)
        problem, link, _ = build_link_problem(
            training,
            target,
            trainer.library,
            [*blocks, *fine_blocks],
            [*prior_variances, *[hyperparameters.PRIOR_VARIANCES[1]] * len(fine_blocks)],
            "identity" if (link, predictor.link) == ("auto", "log") else link,
        )
        test = _DropTermsTest(problem, link, training.table.rows.groups)
        signal_fraction += test.explained_fraction
        for factor_names, terms in terms_by_pair.items():
            lost_fraction, p_value = test.drop_terms(terms)
            if p_value * comb(len(factors), 2) <= _ALPHA:
                importances[factor_names] += lost_fraction
    interactions = [
        Interaction((first, second), min(importance / signal_fraction, 1.0))
        for (first, second), importance in importances.items()
        if importance > _MIN_IMPORTANCE * signal_fraction
    ]
    return tuple(sorted(interactions, key=lambda interaction: -interaction.importance))


def _list_missing_fine_blocks(trainer: Trainer, blocks: Sequence[Block]) -> list[Block]:
    """Return the fine blocks, absent from `blocks`, of the columns that are in a product."""
    columns = sorted({c for block in blocks if len(block.columns) > 1 for c in block.columns})
    present = {block.terms.tobytes() for block in blocks}
    fine_blocks = [
        trainer.library.build_block(kind, c) for c in columns for kind in ("fine", "tail")
    ]
    return [b for b in fine_blocks if len(b.terms) and b.terms.tobytes() not in present]


def _measure_smoothers(
    predictor: Predictor, target: TrainingTarget, weights: NDArray
) -> defaultdict[tuple[str, ...], float]:
    """Return the fraction of Var y that the smoothers in each pair of factors explain."""
    variance = _compute_variance((target.values - predictor.offsets) / predictor.scales, weights)
    fractions = defaultdict[tuple[str, ...], float](float)
    for smoother in predictor.smoothers:
        names = tuple(dict.fromkeys(predictor.factor_names[c] for c in sorted(smoother.columns)))
        if len(names) == 2:
            fractions[names] += float(smoother.explained_variance / variance)
    return fractions


def _compute_variance(series: NDArray, weights: NDArray) -> float:
    """Return the weighted variance of `series`, of shape (outputs, rows), summed over outputs."""
    centered = series - np.average(series, 1, weights, keepdims=True)
    return float(np.average(centered**2, 1, weights).sum()) + 1e-300


class _DropTermsTest:
    """Wald tests of sets of terms in the fit of `problem`, whose rows may be in `groups`."""

    def __init__(self, problem: LinkProblem, link: str, groups: NDArray | None) -> None:
        self._problem, self._link, self._groups = problem, link, groups
        self._fit: LinkFit = fit_link(problem, link)
        self._linear = self._sum_terms(self._fit.coefficients)
        self._variance = _compute_variance(problem.target, problem.weights)
        self.explained_fraction = (
            _compute_variance(self._fit.mean, problem.weights) / self._variance
        )

    def drop_terms(self, terms: list[int]) -> tuple[float, float]:
        """Return the fraction of Var y that a refit without `terms` loses, and their p-value."""
        fit, weights = self._fit, self._problem.weights
        factor = fit.covariance_factor[:, terms]
        covariance = factor.T @ factor
        whitener = invert_cholesky(covariance)
        z_scores = whitener @ fit.coefficients[terms]
        change = self._sum_terms(fit.covariance_factor.T @ (factor @ (whitener.T @ z_scores)))
        lost_mean = fit.mean - apply_inverse_link(self._link, self._linear - change)
        # Under the null hypothesis, the statistic is a sum of χ² variables with these weights.
        deviations = np.sqrt(fit.prior_variances[terms])
        null_weights = 1 - np.linalg.eigvalsh(covariance / np.outer(deviations, deviations))
        null_weights = null_weights.clip(1e-9) * self._estimate_variance_inflation(change)
        statistic, null_mean = float(np.vdot(z_scores, z_scores)), null_weights.sum() * len(change)
        scale = null_weights @ null_weights / null_weights.sum()  # Satterthwaite's approximation
        signal_part = max(1 - null_mean / (statistic + 1e-300), 0)
        lost_fraction = signal_part * _compute_variance(lost_mean, weights) / self._variance
        return float(lost_fraction), float(chdtrc(null_mean / scale, statistic / scale))

    def _estimate_variance_inflation(self, change: NDArray) -> float:
        """Return the sandwich variance of the score along `change` over the model's, at least 1."""
        problem, fit = self._problem, self._fit
        scores = problem.weights * np.sum(change * (problem.target - fit.mean), axis=0)
        variance = scores @ scores
        if self._groups is not None:
            variance = max(variance, np.square(np.bincount(self._groups, scores)).sum())
        curvature = problem.weights * compute_variance_function(self._link, fit.mean).mean(axis=0)
        return max(variance / (fit.dispersion * np.sum(change**2 @ curvature) + 1e-300), 1.0)

    def _sum_terms(self, coefficients: NDArray) -> NDArray[np.float64]:
        return (coefficients.T.astype(np.float32) @ self._problem.values).astype(np.float64)
