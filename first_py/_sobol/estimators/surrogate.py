"""The default method's estimator for stated distributions, thresholds and noise-free edges."""

from collections.abc import Callable
from functools import cache, cached_property
from typing import override

import numpy as np
from numpy.typing import NDArray

from first_py._inference.design import DesignDiagnostics
from first_py._sobol.dependence_error import DependenceError
from first_py._sobol.effect_grid import build_effect_grid
from first_py._sobol.effects import read_grid_values
from first_py._sobol.estimates import Estimates, IndexKind
from first_py._sobol.estimators.base import FactorIndices, IndexEstimator, PairIndices
from first_py._sobol.surrogate.analysis import MarginalSample, SurfaceAnalysis
from first_py._sobol.surrogate.output_analysis import AnalysisSettings, OutputAnalysis
from first_py._sobol.surrogate.trainer import SurrogateTrainer, read_values_or_codes
from first_py.results import Effect


class SurrogateEstimator(IndexEstimator):
    """Integrates the surfaces of `trainer`, which are in the `columns` of `design`.

    With a `threshold`, indices are those of the event that y exceeds it. `dependence_error` is None
    if independence was stated. If `by_variance`, outputs are pooled in their own units.
    """

    independent_inputs = True

    def __init__(
        self,
        trainer: SurrogateTrainer,
        design: DesignDiagnostics,
        columns: list[int],
        *,
        seed: int,
        noise: bool,
        threshold: float | None,
        by_variance: bool,
        dependence_error: DependenceError | None,
    ) -> None:
        self._trainer, self._design, self._columns = trainer, design, columns
        self._dependence_error, self._threshold = dependence_error, threshold
        runs = trainer.runs
        factors = np.unique(runs.factor_of_column)
        self._factors: list[int] = factors.tolist()
        settings = AnalysisSettings(
            factor_masks=factors[:, None] == runs.factor_of_column,
            marginal_sample=MarginalSample(
                runs.values.shape[1], design.estimate_margin_variance(columns)
            ),
            seed=seed,
            noise=noise,
            threshold=threshold,
        )
        self._outputs = [OutputAnalysis(trainer, i, settings) for i in range(len(runs.outputs))]
        stds = design.source.outputs.standard_deviations
        weights = (stds / stds.max()) ** 2 if by_variance else np.ones(len(stds))
        self._output_weights = weights / weights.sum()
        self._estimate_by_output = cache(self._compute_by_output)

    @cached_property
    @override
    def explained_fraction(self) -> float:
        fractions = [output.explained_fraction for output in self._outputs]
        return float(self._output_weights @ fractions) * (1 - self._replicate_variance)

    @property
    @override
    def noise_fraction(self) -> float:
        fraction = self._output_weights @ [output.noise_fraction for output in self._outputs]
        return float(fraction) * (1 - self._replicate_variance) + self._replicate_variance

    @property
    @override
    def has_signal(self) -> bool:
        return any(output.analysis.variance > 0 for output in self._outputs)

    @override
    def estimate_exceedance(self) -> tuple[float, float] | None:
        return None if self._threshold is None else self._outputs[0].estimate_exceedance()

    @override
    def estimate_indices(self, kind: IndexKind) -> FactorIndices:
        estimates = self._pool(self._estimate_by_output(kind))
        if self._dependence_error is not None:
            estimates = self._dependence_error.widen_errors(
                estimates, kind, self._factors, self.explained_fraction
            )
        return FactorIndices(self._factors, estimates, self._zero_std_error)

    @override
    def rank_factors(self) -> tuple[list[int], Estimates]:
        totals = self._pool(self._estimate_by_output("total")).values
        order = np.argsort(-totals, kind="stable").tolist()
        values, errors = self._pool(self._stack(lambda output: output.estimate_prefixes(order)))
        ranked_factors = [self._factors[index] for index in order]
        return ranked_factors, Estimates(np.maximum.accumulate(values), errors)

    @override
    def estimate_output_indices(self, kind: IndexKind) -> Estimates:
        return self._estimate_by_output(kind)

    @override
    def estimate_second_order(self) -> PairIndices:
        pairs = np.array(self._factors)[np.column_stack(np.triu_indices(len(self._factors), 1))]
        estimates = self._pool(self._stack(SurfaceAnalysis.estimate_pairs))
        return PairIndices(pairs, estimates, self._zero_std_error)

    @override
    def estimate_effects(self) -> dict[int, Effect]:
        design, effects = self._design, {}
        source, source_indices = design.source, design.dataset.table.rows.source_indices
        outputs, target_name = source.outputs.names, "y"
        if self._threshold is not None:
            outputs = (target_name := f"P(y > {self._threshold:g})",)
        for index, column in enumerate(self._columns):
            rows = build_effect_grid(design, column).representative_rows
            is_categorical = not self._trainer.marginals[index].is_ordered
            x, order = read_grid_values(source, column, source_indices[rows], is_categorical)
            values = read_values_or_codes(source, column, source_indices[rows[order]])
            positions = self._trainer.marginals[index].locate_values(values)
            curves = np.array(
                [output.estimate_effect(index, positions) for output in self._outputs]
            )
            means, errors = curves[0] if len(curves) == 1 else curves.transpose(1, 2, 0)
            name = source.get_name(column)
            effects[column] = Effect(
                name, x, means, errors, is_categorical, outputs, target_name=target_name
            )
        return effects

    @property
    def _replicate_variance(self) -> float:
        return self._design.dataset.table.target.replicate_variance

    @cached_property
    def _signal_weights(self) -> NDArray[np.float64]:
        weights = (
            self._output_weights * [output.signal_fraction for output in self._outputs] + 1e-300
        )
        return weights / weights.sum()

    @property
    def _zero_std_error(self) -> float:
        return float(self._signal_weights @ [o.analysis.zero_std_error for o in self._outputs])

    def _compute_by_output(self, kind: IndexKind) -> Estimates:
        return self._stack(lambda analysis: analysis.estimate_indices(kind))

    def _stack(self, estimate: Callable[[SurfaceAnalysis], Estimates]) -> Estimates:
        """Return `estimate` of every output, with the outputs on a new first axis."""
        estimates = [estimate(output.analysis) for output in self._outputs]
        return Estimates(*map(np.array, zip(*estimates, strict=True)))

    def _pool(self, by_output: Estimates) -> Estimates:
        """Average over outputs. Their errors come from the same runs, so they add linearly."""
        return Estimates(*(self._signal_weights @ values for values in by_output))
