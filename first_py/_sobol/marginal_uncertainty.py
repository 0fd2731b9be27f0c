"""The error in ANOVA variances that comes from estimating the marginal distributions of X.

The expansion is orthonormal under the empirical marginals. Another sample would have other bin
probabilities, and so other variances, even if the regression function were known.
"""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from first_py._sobol.chaos_basis import MultiIndices, UnivariateBasis, hash_terms
from first_py._sobol.chaos_model import DRAW_COUNT, ChaosExpansion, OutputBatch

# Only the leading components of a batch are propagated. They have the largest variances, and time
# is linear in their number.
_MAX_COMPONENT_COUNT = 4


def draw_marginal_perturbations(
    expansion: ChaosExpansion, rng: np.random.Generator
) -> list[NDArray[np.float64]]:
    """Draw errors of the bin probabilities of each basis of `expansion`; shape (bins, draws)."""
    design = expansion.design
    scale = np.sqrt(design.estimate_margin_variance(expansion.columns)) / design.weights.sum()
    weights = design.weights * scale
    has_groups = design.dataset.table.rows.groups is not None
    row_draws = expansion.draw_multipliers(rng) * weights if has_groups else None
    perturbations = []
    for basis in expansion.bases:
        if row_draws is None:
            bin_stds = np.sqrt(np.bincount(basis.bin_indices, weights**2))[:, None]
            bin_draws = bin_stds * rng.standard_normal((len(bin_stds), DRAW_COUNT))
        else:
            bin_draws = np.array([np.bincount(basis.bin_indices, draw) for draw in row_draws]).T
        # Even in a stratified design, a row could have fallen in the adjacent bin. That matters in
        # a tail where y is steep.
        transfers = rng.standard_normal((len(bin_draws) - 1, DRAW_COUNT)) / len(basis.bin_indices)
        bin_draws = bin_draws + np.diff(transfers, axis=0, prepend=0, append=0)
        perturbations.append(bin_draws - np.outer(basis.probabilities, bin_draws.sum(axis=0)))
    return perturbations


def propagate_perturbations(
    bases: Sequence[UnivariateBasis], batch: OutputBatch, perturbations: Sequence[NDArray]
) -> Iterator[tuple[MultiIndices, NDArray]]:
    """Yield terms of `batch`, and the first-order changes in variance that `perturbations` cause.

    The changes have shape (terms, draws), and belong to each term's set of factors. For a column x,
    write f = Σ ψ(other columns) g(x). Perturbing the marginal of x changes the variance of each
    g, which belongs to the columns of ψ with x, and its squared mean, which belongs to those of ψ.
    """
    terms, coefficients = batch.fit.terms, batch.coefficients[:, :_MAX_COMPONENT_COUNT]
    term_index_by_key = {key: index for index, key in enumerate(hash_terms(terms).tolist())}
    for column, (basis, perturbation) in enumerate(zip(bases, perturbations, strict=True)):
        term_indices = np.flatnonzero(terms[:, column])
        if not len(term_indices):
            continue
        # The cofactor ψ of a term is the term without this column.
        cofactors = terms[term_indices] * (np.arange(terms.shape[1]) != column)
        cofactor_keys, first_indices, cofactor_indices = np.unique(
            hash_terms(cofactors), return_index=True, return_inverse=True
        )
        function_indices = terms[term_indices, column] - 1
        grouped = np.zeros((coefficients.shape[1], len(cofactor_keys), len(basis.functions)))
        grouped[:, cofactor_indices, function_indices] = coefficients[term_indices].T
        curves = grouped @ basis.functions  # each centered g; shape (components, cofactors, bins)
        yield terms[term_indices[first_indices]], np.sum(curves**2, axis=0) @ perturbation

        # The mean of g is the coefficient of ψ itself, which is 0 unless ψ is a fitted term.
        mean_indices = np.array([term_index_by_key.get(key, -1) for key in cofactor_keys.tolist()])
        is_fitted = mean_indices >= 0
        mean_indices = mean_indices[is_fitted]
        gradients = np.einsum("rk,krc->rc", coefficients[mean_indices], curves[:, is_fitted])
        yield terms[mean_indices], 2 * gradients @ perturbation
