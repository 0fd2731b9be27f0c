"""The indices of each of several outputs, as if it were analyzed alone."""

import numpy as np
from numpy.typing import NDArray

from first_py._sobol.anova import AnovaDecomposition
from first_py._sobol.chaos_model import ChaosExpansion
from first_py._sobol.estimates import UNINFORMATIVE_STD_ERROR, Estimates, IndexKind

# So many outputs get their own fit: the budget over the row count, within the bounds.
_ROW_BUDGET = 1 << 14
_REPRESENTATIVE_COUNT_BOUNDS = 4, 64
# An output needs no fit of its own if a fitted one explains all but this fraction of it.
_MIN_NOVEL_FRACTION = 1e-3


def select_representatives(outputs: NDArray, max_count: int) -> tuple[list[int], NDArray, NDArray]:
    """Select up to `max_count` of `outputs`, of shape (outputs, rows), farthest first.

    Returns
    -------
    representatives
        Indices into `outputs`.
    nearest, squared_correlations
        For each output, the index into `representatives` of the most correlated one, and how much.
    """
    normalized = outputs / (np.abs(outputs).max(axis=1, keepdims=True) + 1e-300)
    normalized -= normalized.mean(axis=1, keepdims=True)
    normalized /= np.linalg.norm(normalized, axis=1, keepdims=True) + 1e-300
    representatives: list[int] = []
    nearest, best = np.zeros(len(outputs), np.intp), np.full(len(outputs), -1.0)
    while len(representatives) < max_count and best.min() < 1 - _MIN_NOVEL_FRACTION:
        representatives.append(int(best.argmin()))
        squares = (normalized @ normalized[representatives[-1]]) ** 2
        squares[representatives[-1]] = 1
        nearest[squares > best] = len(representatives) - 1
        best = np.maximum(best, squares)
    return representatives, nearest, best.clip(0, 1)


class OutputDecomposition:
    """The ANOVA decompositions of the user's outputs, of which `expansion` fits combinations.

    Outputs that share a prior share its errors, so representative ones are fitted again alone. Each
    other output takes the correction of its representative, as far as they are correlated.
    """

    def __init__(self, expansion: ChaosExpansion, seed: int, noise: bool) -> None:
        response = expansion.response
        loadings = expansion.design.source.outputs.map_to_outputs(np.eye(len(response))).T
        max_count = int(np.clip(_ROW_BUDGET // response.shape[1], *_REPRESENTATIVE_COUNT_BOUNDS))
        # These have the correlations of the outputs, and fewer rows.
        factor = np.linalg.qr((response - response.mean(axis=1, keepdims=True)).T, mode="r")
        compressed = loadings @ np.hstack([factor.T, -factor.T])
        self._representatives, self._nearest, self._squared_correlations = select_representatives(
            compressed, max_count
        )
        rng = np.random.default_rng(seed)
        self._components = [
            AnovaDecomposition(expansion.fit_output(loadings[output])).estimate_components(
                rng, noise=noise, excluded_variance=0.0
            )
            for output in self._representatives
        ]

    def estimate_indices(self, kind: IndexKind, pooled_values: NDArray) -> Estimates:
        """Return the indices of `kind`, given the `pooled_values` from the shared fit.

        All have shape (outputs, factors). An output that has no signal there has none here.
        """
        estimates = [
            components.estimate_indices(components.compute_set_weights(kind))
            for components in self._components
        ]
        values, std_errors = np.array(estimates).transpose(1, 0, 2)
        corrections = (values - pooled_values[self._representatives])[self._nearest]
        weights = self._squared_correlations[:, None]
        has_signal = pooled_values.any(axis=1, keepdims=True)
        values = (pooled_values + weights * corrections).clip(0, 1) * has_signal
        # An output unlike every representative has the largest of their errors.
        variances = weights * std_errors[self._nearest] ** 2
        variances += (1 - weights) * (std_errors.max() ** 2 + corrections**2)
        return Estimates(values, np.where(has_signal, np.sqrt(variances), UNINFORMATIVE_STD_ERROR))
