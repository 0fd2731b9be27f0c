"""The default method's estimator for independent inputs."""

from functools import cached_property
from typing import override

import numpy as np

from first_py._sobol.ale import AleEstimator
from first_py._sobol.anova import AnovaDecomposition
from first_py._sobol.chaos_model import ChaosExpansion
from first_py._sobol.dependence_error import DependenceError
from first_py._sobol.estimates import Estimates, IndexKind
from first_py._sobol.estimators.base import (
    FactorIndices,
    IndexEstimator,
    PairIndices,
    get_effect_columns,
)
from first_py._sobol.main_effects import estimate_main_effects
from first_py._sobol.output_indices import OutputDecomposition
from first_py.results import Effect

# So many evenly spaced outputs are tested for unresolved signal.
_MAX_TESTED_OUTPUT_COUNT = 24


class ChaosEstimator(IndexEstimator):
    """Computes indices from the ANOVA decomposition of `expansion`.

    All kinds of index are sums of the same variances, so they are consistent with each other.
    """

    independent_inputs = True

    def __init__(
        self, expansion: ChaosExpansion, seed: int, noise: bool, dependence_error: DependenceError
    ) -> None:
        self._expansion, self._seed, self._has_noise = expansion, seed, noise
        self._dependence_error = dependence_error
        target = expansion.model.dataset.table.target
        self._excluded_variance = target.replicate_variance + target.truncated_variance
        self._total_variance = expansion.response_variance + self._excluded_variance
        self._anova = AnovaDecomposition(expansion)
        self._components = self._anova.estimate_components(
            np.random.default_rng(seed), noise=noise, excluded_variance=self._excluded_variance
        )

    @property
    @override
    def explained_fraction(self) -> float:
        return float(self._components.explained_variance / self._total_variance)

    @property
    @override
    def noise_fraction(self) -> float:
        return (self._anova.noise_variance + self._excluded_variance) / self._total_variance

    def has_unresolved_signal(self, min_fraction: float) -> bool:
        """Return whether an output is noise-free, and its residuals have `min_fraction` of it."""
        outputs = self._expansion.design.source.outputs
        loadings = outputs.map_to_outputs(np.eye(len(self._expansion.response))).T
        tested = loadings[:: -(-len(loadings) // _MAX_TESTED_OUTPUT_COUNT)]
        return any(self._anova.has_unresolved_signal(row, min_fraction) for row in tested)

    @cached_property
    def _outputs(self) -> OutputDecomposition:
        return OutputDecomposition(self._expansion, self._seed, self._has_noise)

    @override
    def estimate_indices(self, kind: IndexKind) -> FactorIndices:
        components = self._components
        estimates = components.estimate_indices(components.compute_set_weights(kind))
        estimates = self._dependence_error.widen_errors(
            estimates, kind, self._anova.factors, self.explained_fraction
        )
        return FactorIndices(self._anova.factors, estimates, components.zero_std_error)

    @override
    def rank_factors(self) -> tuple[list[int], Estimates]:
        order, estimates = self._components.rank_factors()
        return [self._anova.factors[index] for index in order], estimates

    @override
    def estimate_output_indices(self, kind: IndexKind) -> Estimates:
        values = self._anova.estimate_output_indices(self._components.compute_set_weights(kind))
        return self._outputs.estimate_indices(kind, values)

    @override
    def estimate_second_order(self) -> PairIndices:
        pairs, estimates = self._components.estimate_second_order()
        factor_pairs = np.array(self._anova.factors)[pairs]
        return PairIndices(factor_pairs, estimates, self._components.zero_std_error)

    @override
    def estimate_effects(self) -> dict[int, Effect]:
        expansion = self._expansion
        effects = estimate_main_effects(expansion, np.random.default_rng(self._seed))
        ale_estimator = AleEstimator(expansion.model, expansion.design)
        for column in get_effect_columns(expansion.model):
            if column not in effects:
                effects[column] = ale_estimator.estimate_effect(column)
        return effects
