"""The winner's curse: a factor that was chosen among many similar ones fits y too well."""

from collections.abc import Sequence
from functools import cache

import numpy as np
from numpy.typing import NDArray

from first_py._inference.selection_model import SelectionModel
from first_py._model.hyperparameters import COMPETITOR_COUNT, MAX_OPTIMISM_ROWS
from first_py._model.screening import screen_terms
from first_py._model.stepwise import compute_signals

_DRAW_COUNT = 128


def estimate_optimism(
    model: SelectionModel, chosen: Sequence[int], candidates: Sequence[int]
) -> float:
    """Return the fraction by which `model` understates the noise, as `chosen` beat `candidates`.

    It is 0 where there are too few candidates, or too many rows, for the choice to matter.
    """
    columns = np.array(model.dataset.get_columns(candidates), np.int64)
    if len(columns) < COMPETITOR_COUNT or model.dataset.table.row_count > MAX_OPTIMISM_ROWS:
        return 0.0
    chi_square = sum(_estimate_chance_gain(model, factor, columns) for factor in chosen)
    return chi_square / model.regression.standardized_residuals.size


def _estimate_chance_gain(model: SelectionModel, factor: int, columns: NDArray[np.int64]) -> float:
    """Return the part of the χ² of `factor` that it owes to being chosen before `columns`.

    That is the mean error in the winner's gain, over a parametric bootstrap of the choice.
    """
    regression, bins = model.regression, model.dataset.bins
    if not (indices := model.get_term_indices(factor)):
        return 0.0
    base = regression.restrict_terms(regression.columns - {*model.dataset.get_columns([factor])})
    residuals = regression.output_whitening.matrix @ base.residuals
    effect = residuals - regression.standardized_residuals
    if len(residuals) > 1:  # Competitors matter along the factor's leading combination of outputs.
        direction = np.linalg.eigh(effect @ effect.T).eigenvectors[:, -1:].T
        residuals, effect = direction @ residuals, direction @ effect
    signals = compute_signals(regression, residuals)
    z_scores = np.abs(bins.compute_correlation_scores(signals[0], columns))
    screen = screen_terms(bins, signals, columns[np.argsort(-z_scores)[:COMPETITOR_COUNT]])
    (rows,) = np.isfinite(screen.scores.max(axis=1)).nonzero()
    terms, basis_costs = screen.get_terms(bins, rows, screen.scores[rows].argmax(axis=1))
    values = base.residualize_series(base.evaluate_whitened(terms)).astype(np.float64)
    slopes = values @ residuals[0] / (np.vecdot(values, values) + 1e-9)
    effects = np.concatenate([effect, slopes[:, None] * values])
    gram = effects @ effects.T
    own_weight = max(
        np.prod([bins.get_alpha_weight(*part) for part in regression.terms[i]]) for i in indices
    )
    scores = gram.diagonal() - 2 * np.array([-np.log(own_weight), *basis_costs])
    # The noise changes each gain by twice its inner product with that effect.
    gram += 1e-9 * (1 + gram.trace()) * np.eye(len(gram))
    errors = 2 * np.linalg.cholesky(gram) @ _get_normal_draws()[: len(gram)]
    winners = (scores[:, None] + errors).argmax(axis=0)
    return float(np.take_along_axis(errors, winners[None], 0).mean())


@cache
def _get_normal_draws() -> NDArray[np.float64]:
    """Return fixed antithetic draws, whose mean is 0 for a factor that always wins."""
    draws = np.random.default_rng(0).standard_normal((COMPETITOR_COUNT + 1, _DRAW_COUNT))
    return np.hstack([draws, -draws])
