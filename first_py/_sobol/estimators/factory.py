"""The default method's choice of estimator, by tests for signal and for independent inputs."""

from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np

from first_py._data.source import Source
from first_py._data.subsets import Subset
from first_py._inference.design import DesignDiagnostics
from first_py._inference.independence import are_columns_independent
from first_py._inference.selection_model import SelectionModel
from first_py._model.hyperparameters import DETECTABLE_CHI_SQUARE
from first_py._sobol.chaos_initialization import collect_findings
from first_py._sobol.chaos_model import ChaosExpansion
from first_py._sobol.conditional_variance import build_projection_scorer
from first_py._sobol.dependence_error import DependenceError
from first_py._sobol.estimators.base import MAX_UNSCREENED_COLUMNS, IndexEstimator
from first_py._sobol.estimators.chaos import ChaosEstimator
from first_py._sobol.estimators.no_signal import NoSignalEstimator
from first_py._sobol.estimators.subset_scores import ProjectionEstimator
from first_py._sobol.estimators.surrogate import SurrogateEstimator
from first_py._sobol.high_order import find_high_order_interactions
from first_py._sobol.surrogate.search import compute_loo_error
from first_py._sobol.surrogate.trainer import Runs, SurrogateTrainer
from first_py.options import Options

# The significance level of the test that y depends on X at all.
_SIGNAL_ALPHA = 0.01
# Unselected columns enter the expansion if the selection may have missed a larger fraction of the
# signal variance than this.
_MAX_MISSED_FRACTION = 0.005
# They also enter it up to this effective row count, where a selected term can mask a column.
_MAX_SMALL_SAMPLE_SIZE = 4 * DETECTABLE_CHI_SQUARE
# With stated distributions, so many columns all enter the surrogate.
_MAX_UNSCREENED_STATED_COLUMNS = 16
# A surrogate is tried on a noise-free y if the expansion leaves this fraction of its variance, and
# is used if it leaves at most this fraction of that.
_MIN_UNRESOLVED_FRACTION = 0.003
_MAX_ERROR_RATIO = 0.3
# One output that the expansion interpolates needs more, since it is usually close to the best fit.
_MIN_INTERPOLATED_FRACTION = 0.03
# More outputs than this take minutes to integrate, so they get a surrogate only on request.
_MAX_SURROGATE_OUTPUT_COUNT = 256
# A y of two values may be noise-free if the expansion explains this much of it.
# The first so many rows then decide.
_MIN_EXPLAINED_EVENT_FRACTION = 0.02
_BOUNDARY_PILOT_ROW_COUNT = 600


class IndexRequest(NamedTuple):
    """The options of the index functions. `is_stated` says that `distributions` was passed."""

    noise: bool
    is_stated: bool
    threshold: float | None


class EstimatorFactory:
    """Chooses the estimator for `model`, from a search at `ALPHA_TO_ENTER`.

    `read_runs` copies the rows of some columns, or returns None if no surrogate suits them.

    Attributes
    ----------
    design
    is_independent
        Whether the inputs are taken as independent.
    columns
        The columns that may affect y.
    """

    def __init__(
        self,
        model: SelectionModel,
        source: Source,
        request: IndexRequest,
        read_runs: Callable[[list[int]], Runs | None],
        seed: int,
    ) -> None:
        self._model, self._request, self._read_runs, self._seed = model, request, read_runs, seed
        self.design = design = DesignDiagnostics(model.dataset, source)
        self._interactions = find_high_order_interactions(model)
        self.columns = sorted(set(model.columns).union(*self._interactions))
        # A column whose other values are rare can be constant in the sample.
        varying = np.flatnonzero(model.dataset.bins.occupied_bin_counts > 1).tolist()
        unscreened = varying if len(varying) <= MAX_UNSCREENED_COLUMNS else []
        self.is_independent = request.is_stated or are_columns_independent(
            design, self.columns or unscreened, varying
        )
        # A small effect can dominate in a tail, which stated distributions reach.
        keeps_all = request.is_stated and len(varying) <= _MAX_UNSCREENED_STATED_COLUMNS
        if unscreened and (keeps_all or self._may_add_columns()):
            self.columns = unscreened

    def _may_add_columns(self) -> bool:
        """Return whether the expansion should judge the columns that the search left out."""
        return not self._is_correlated and _is_underpowered(
            self._model, self.design.effective_row_count
        )

    @property
    def _is_correlated(self) -> bool:
        """Whether rows are correlated, so that the unwhitened expansion can test nothing."""
        return self._model.regression.whitener.models_correlation

    @cached_property
    def trainer(self) -> SurrogateTrainer | None:
        """The trainer of a surrogate, if one suits the data."""
        runs = self._read_runs(self.columns) if self.is_independent and self.columns else None
        if runs is None:
            return None
        row_count = runs.values.shape[1]
        findings = collect_findings(self._model, self.columns, self._interactions, row_count)
        return SurrogateTrainer(runs, findings, self._seed)

    def build_estimator(
        self, options: Options, min_p_value: float, reselect_without: Callable[[int], Subset]
    ) -> IndexEstimator:
        """Return the estimator that suits the inputs.

        `min_p_value` is the smallest of the search's steps. `reselect_without` repeats the search
        with one factor of the model excluded.
        """
        model, design, request, seed = self._model, self.design, self._request, self._seed
        has_signal = min_p_value <= _SIGNAL_ALPHA or not request.noise
        if not self.is_independent and has_signal and model.factors:
            scorer = build_projection_scorer(model, options, seed)
            return ProjectionEstimator(model, design, scorer, reselect_without, seed, request.noise)
        if self.is_independent and self.columns:
            has_signal = has_signal or bool(self._interactions)
            # `is_significant` runs two tests, so each gets half of the level.
            if has_signal or (
                not self._is_correlated and self._expansion.is_significant(_SIGNAL_ALPHA / 2)
            ):
                return self._build_independent_estimator(options)
        return NoSignalEstimator(len(design.source.outputs.names), self.is_independent)

    @cached_property
    def _expansion(self) -> ChaosExpansion:
        model = self._model.remove_whitening()
        return ChaosExpansion(model, self.design, self.columns, self._interactions)

    def _build_independent_estimator(self, options: Options) -> IndexEstimator:
        request, seed = self._request, self._seed
        dependence_error = DependenceError(self.design, self.columns, seed)
        needs_surrogate = request.is_stated or request.threshold is not None
        if not needs_surrogate or self.trainer is None:
            estimator = ChaosEstimator(self._expansion, seed, request.noise, dependence_error)
            if not self._is_surrogate_better(estimator):
                return estimator
        assert self.trainer is not None
        return SurrogateEstimator(
            self.trainer,
            self.design,
            self.columns,
            seed=seed,
            noise=request.noise,
            threshold=request.threshold,
            by_variance=options.output_weights == "variance",
            dependence_error=None if request.is_stated else dependence_error,
        )

    def _is_surrogate_better(self, estimator: ChaosEstimator) -> bool:
        """Return whether a surrogate resolves an edge that `estimator` takes for noise."""
        unresolved_fraction = 1 - estimator.explained_fraction
        if self._model.dataset.table.target.is_binary:
            return (
                _MIN_UNRESOLVED_FRACTION < unresolved_fraction < 1 - _MIN_EXPLAINED_EVENT_FRACTION
                and self.trainer is not None
                and self.trainer.has_sharp_boundary(_BOUNDARY_PILOT_ROW_COUNT)
                and self.trainer.fits[0].surface.structure.name == "event"
            )
        if self.design.source.class_rows is not None:
            return False  # No surrogate suits several classes.
        is_stated_exact = not self._request.noise and unresolved_fraction > _MIN_UNRESOLVED_FRACTION
        is_candidate = is_stated_exact or estimator.has_unresolved_signal(_MIN_UNRESOLVED_FRACTION)
        # A fit that interpolates leaves no residuals to test, and yet is unsure of much of y.
        is_single = len(self.design.source.outputs.names) == 1
        min_fraction = _MIN_INTERPOLATED_FRACTION if is_single else _MIN_UNRESOLVED_FRACTION
        is_candidate |= (
            estimator.noise_fraction < _MAX_ERROR_RATIO * unresolved_fraction - min_fraction
        )
        if not is_candidate or self.trainer is None:
            return False
        if (output_count := len(self.trainer.runs.outputs)) > 1:
            # Each output then gets its own transform, and the hardest their own structure.
            return output_count <= _MAX_SURROGATE_OUTPUT_COUNT
        fit, y = self.trainer.fits[0], self.trainer.runs.outputs[0]
        is_jump = fit.surface.structure.name == "jump"
        # Even an exact jump misplaces a left-out row that is next to its boundary.
        error = self.trainer.compute_training_error(0) if is_jump else compute_loo_error(fit, y)
        return error < _MAX_ERROR_RATIO * unresolved_fraction


def _is_underpowered(model: SelectionModel, effective_row_count: float) -> bool:
    """Return whether the selection of `model` may have missed a column that affects the indices."""
    explained_fraction = model.explained_fraction
    undetectable_fraction = DETECTABLE_CHI_SQUARE / effective_row_count * (1 - explained_fraction)
    return (
        effective_row_count <= _MAX_SMALL_SAMPLE_SIZE
        or undetectable_fraction > _MAX_MISSED_FRACTION * explained_fraction
    )
