"""The main effects of a polynomial chaos expansion.

For independent inputs they equal the accumulated local effects.
"""

import numpy as np

from first_py._sobol.chaos_model import ChaosExpansion
from first_py._sobol.effect_grid import build_effect_grid
from first_py._sobol.effects import build_effect
from first_py.results import Effect


def estimate_main_effects(expansion: ChaosExpansion, rng: np.random.Generator) -> dict[int, Effect]:
    """Return the sum of the univariate terms of each column of `expansion`, keyed by column."""
    design, (output_count, row_count) = expansion.design, expansion.residuals.shape
    grids = [build_effect_grid(design, column) for column in expansion.columns]
    means = [np.zeros((len(grid.representative_rows), output_count)) for grid in grids]
    variances = [np.zeros_like(mean) for mean in means]
    for batch in expansion.batches:
        is_univariate = np.count_nonzero(batch.fit.terms, axis=1) == 1
        terms, coefficients = batch.fit.terms[is_univariate], batch.coefficients[is_univariate]
        error_draws = np.array(
            [errors[is_univariate] for errors in expansion.draw_coefficient_errors(batch, rng)]
        )
        for index, (basis, grid) in enumerate(zip(expansion.bases, grids, strict=True)):
            term_indices = np.flatnonzero(terms[:, index])
            functions = basis.functions[terms[term_indices, index] - 1]
            grid_values = functions[:, basis.bin_indices[grid.representative_rows]].T
            means[index] += grid_values @ coefficients[term_indices] @ batch.axes
            component_variances = np.mean((grid_values @ error_draws[:, term_indices]) ** 2, axis=2)
            variances[index] += component_variances.T @ batch.axes**2

    # A curve is centered on the sample, whose mean differs from that of the population.
    centering_factor = design.estimate_margin_variance(expansion.columns) / row_count
    effects = {}
    for column, grid, mean, variance in zip(
        expansion.columns, grids, means, variances, strict=True
    ):
        variance += centering_factor * grid.probabilities @ mean**2
        effects[column] = build_effect(design, column, grid, mean, variance, expansion.residuals)
    return effects
