"""The steps that several public functions share."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from first_py._api.assumptions import warn_if_weights_are_counts, warn_of_row_patterns
from first_py._data import Features, Table, resolve_indices
from first_py._data.censoring import describe_log_hazard
from first_py._data.loading import SampleLoader
from first_py._data.source import Source
from first_py._inference.unordered_codes import find_unordered_codes
from first_py._model.hyperparameters import MIN_VARIANCE_FRACTION
from first_py._parallel import Executor, Stage, report_stage
from first_py._selection.config import SearchConfig, build_search_config
from first_py._selection.fit import CalibratedFit
from first_py._selection.goals import GoalSelection, apply_goal, relax_size_limit
from first_py._selection.history import SearchHistory
from first_py._selection.sample_size import NestedSampleSearch
from first_py._sobol.estimates import Z_95
from first_py.options import Options, draw_seed
from first_py.results import Step
lazy from first_py._api.warm_up import compile_kernels


class CalibratedRun(NamedTuple):
    """The default search of one call, and the seed of the call's later random draws."""

    source: Source
    selection: GoalSelection
    config: SearchConfig
    steps: list[Step]
    seed: int

    @property
    def fit(self) -> CalibratedFit:
        """The fit in the factors that have importances."""
        return self.selection.fit


def create_executor(options: Options) -> Executor:
    """Return the executor for the `n_jobs`, `backend` and `progress` of `options`."""
    return Executor(
        n_jobs=options.n_jobs,
        backend=options.backend,
        progress=bool(options.progress),
        warm_up=compile_kernels,
    )


def run_calibrated_search(
    X: Any, y: Any, options: Options, *, may_stream: bool = False, **search_options: Any
) -> CalibratedRun:
    """Load `X` and `y`, and select by the default method with `first`'s `search_options`.

    `may_stream` is as in `NestedSampleSearch`.
    """
    run = _search_table(X, y, options, search_options, may_stream)
    if codes := find_unordered_codes(run.fit.model, run.source):
        names = tuple(map(run.source.get_name, codes))
        listed = resolve_indices(run.source.container.names, options.categorical, "categorical")
        options = Options.from_keywords(vars(options) | {"categorical": [*listed, *names]})
        run = _search_table(X, y, options, search_options, may_stream, has_warned=True)
        fit = run.fit._replace(table=run.fit.table.replace_features(inferred_categorical=names))
        run = run._replace(selection=run.selection._replace(fit=fit))
    warn_of_row_patterns(run.fit, run.source)
    warn_if_weights_are_counts(run.fit, run.source, run.config)
    return run


def _search_table(
    X: Any,
    y: Any,
    options: Options,
    search_options: dict[str, Any],
    may_stream: bool,
    *,
    has_warned: bool = False,
) -> CalibratedRun:
    rng = options.create_rng()
    report_stage(Stage.READING)
    loader = SampleLoader(X, y, options, rng, has_warned=has_warned)
    table = loader.load_sample()
    seed = draw_seed(rng)
    config = build_search_config(table.features, **search_options)
    history = SearchHistory(table.features.names, options.verbose)
    has_sample_weight = options.sample_weight is not None
    search = NestedSampleSearch(
        table,
        relax_size_limit(config),
        history,
        options.n_knn,
        loader,
        has_sample_weight,
        may_stream,
    )
    fit = search.select_factors()
    report_stage(Stage.ESTIMATING)
    if fit.table.rows.events is not None:
        outputs = describe_log_hazard(fit.table.target.variance)
        loader.source = replace(loader.source, outputs=outputs)
    selection = apply_goal(fit, table, loader.source, config, history)
    return CalibratedRun(loader.source, selection, config, history.steps, seed)


def get_min_std_error(searched: Table, table: Table) -> float:
    """Return the least standard error of an index, if the rows `searched` are a sample of `table`.

    A smaller effect may lie entirely in rows that the sample lacks.
    """
    is_sampled = searched.rows.source_row_count < table.rows.source_row_count
    return MIN_VARIANCE_FRACTION / Z_95 if is_sampled else 0.0


def scatter_by_factor(
    features: Features, factors: Sequence[int], values: Any, fill_value: float = 0.0
) -> NDArray[np.float64]:
    """Return one value per factor of `features`: `values` at `factors`, else `fill_value`."""
    scattered = np.full(len(features.names), fill_value)
    scattered[list(factors)] = values
    return scattered
