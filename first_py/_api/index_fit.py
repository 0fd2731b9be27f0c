"""The fit behind the index functions: its options, its estimator and the `Indices` from it."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from first_py._api.assumptions import describe_assumptions
from first_py._api.common import (
    CalibratedRun,
    create_executor,
    get_min_std_error,
    run_calibrated_search,
    scatter_by_factor,
)
from first_py._api.distributions import is_salib_problem, read_marginals, read_salib_groups
from first_py._api.labeled_outputs import label_outputs, split_coordinates
from first_py._api.runs import (
    MAX_COLUMN_COUNT,
    find_varying_outputs,
    has_numeric_target,
    has_row_options,
    read_runs,
)
from first_py._data import Table
from first_py._data.arguments import DataArguments, extract_named_columns
from first_py._data.columns import read_column
from first_py._data.containers import open_container
from first_py._data.partitions import is_lazy
from first_py._data.row_arguments import ROW_ARGUMENTS
from first_py._data.source import Source
from first_py._inference.design_limits import list_design_limits
from first_py._model.hyperparameters import ALPHA_TO_ENTER
from first_py._neighbors.builders import load_scorer
from first_py._prediction.target import convert_to_numbers
from first_py._selection.reselection import Reselector
from first_py._sobol.estimates import IndexKind
from first_py._sobol.estimators import (
    EstimatorFactory,
    IndexEstimator,
    IndexRequest,
    PublishedEstimator,
)
from first_py._sobol.surrogate.marginals import Marginal
from first_py._sobol.surrogate.trainer import MAX_OUTPUT_COUNT
from first_py.options import Options, SharedKeywords, check_flag
from first_py.results import Indices


class IndexFit(NamedTuple):
    """The index estimator of one call, and what its results report about the data.

    Attributes
    ----------
    estimator, table, source, options, noise, threshold
    run, factory
        The default method's search and its choice of estimator.
    marginals
        For each column of X, if `distributions` was passed.
    exceedance
        The probability that y exceeds `threshold`, and its standard error.
    input_names
        The name in a SALib problem of each column of an array.
    coordinates
        Those of the outputs of an xarray y.
    notes
        What the design cannot show.
    """

    estimator: IndexEstimator
    table: Table
    source: Source
    options: Options
    noise: bool
    threshold: float | None = None
    run: CalibratedRun | None = None
    factory: EstimatorFactory | None = None
    marginals: Sequence[Marginal | None] | None = None
    exceedance: tuple[float, float] | None = None
    input_names: dict[str, str] | None = None
    coordinates: dict[str, NDArray] | None = None
    notes: tuple[str, ...] = ()

    def get_name(self, name: str) -> str:
        """Return what the user calls the factor or column `name`."""
        return self.input_names.get(name, name) if self.input_names else name

    @property
    def min_std_error(self) -> float:
        """The standard error that allows for effects in rows that the search did not sample."""
        return get_min_std_error(self.run.fit.model.dataset.table, self.table) if self.run else 0.0

    @property
    def names(self) -> tuple[str, ...]:
        """The names of the factors."""
        return tuple(map(self.get_name, self.table.features.names))


def run_fit[T](
    summarize: Callable[[IndexFit], T],
    X: Any,
    y: Any,
    noise: bool,
    distributions: Any,
    threshold: Any,
    keywords: SharedKeywords,
) -> T:
    """Return `summarize` of the fit, with the executor open: estimators compute on request."""
    check_flag("noise", noise)
    options = Options.from_keywords(keywords)
    _check_simulator_options(options, distributions, threshold)
    y, coordinates = split_coordinates(y)
    with create_executor(options):
        if options.method == "published":
            (table, source), scorer, seed = load_scorer(X, y, options)
            estimator = PublishedEstimator(scorer, seed, bool(noise))
            fit = IndexFit(estimator, table, source, options, bool(noise))
        else:
            threshold = None if threshold is None else float(threshold)
            fit = _fit_calibrated(X, y, options, bool(noise), distributions, threshold)
        return summarize(fit._replace(coordinates=coordinates))


def _check_simulator_options(options: Options, distributions: Any, threshold: Any) -> None:
    for name, value in ("distributions", distributions), ("threshold", threshold):
        if value is not None and options.method == "published":
            raise ValueError(
                f"The published method fits no surrogate. Remove {name}, or pass "
                "method='calibrated'."
            )
    if threshold is not None and (isinstance(threshold, bool) or not isinstance(threshold, Real)):
        raise TypeError(f"threshold must be a number, not {threshold!r}.")
    if threshold is not None and not np.isfinite(float(threshold)):
        raise ValueError(f"threshold must be finite, not {threshold!r}.")
    if distributions is not None and has_row_options(options):
        raise ValueError(
            "distributions is for independent, unweighted runs. Remove it, or remove groups, time, "
            "coordinates, event and sample_weight."
        )


def _replace_options(options: Options, **changes: Any) -> Options:
    """Call `dataclasses.replace`, whose keywords a type checker cannot see in generated fields."""
    return replace(options, **changes)


def _fit_calibrated(
    X: Any, y: Any, options: Options, noise: bool, distributions: Any, threshold: float | None
) -> IndexFit:
    """Select factors of `X` for `y`, and return the default method's estimator."""
    is_stated, is_salib = distributions is not None, is_salib_problem(distributions)
    if is_stated:
        options = _replace_options(options, time=False)
    if is_salib and options.factor_groups is None:
        groups = read_salib_groups(distributions, by_name=hasattr(X, "columns"))
        options = _replace_options(options, factor_groups=groups)
    # A false negative biases every index, and a false positive does not, so alpha is large.
    run = run_calibrated_search(X, y, options, alpha=ALPHA_TO_ENTER)
    table, source = run.fit.table, run.source
    is_numeric = has_numeric_target(source, options.task)
    if table.rows.events is not None and (is_stated or threshold is not None):
        raise ValueError("distributions and threshold need an uncensored y. Remove event.")
    if threshold is not None and not (is_numeric and len(source.target.names) == 1):
        raise ValueError(
            "threshold needs a y of numbers in one column, and no task='classification'."
        )
    if is_stated and not (is_numeric and len(source.outputs.names) <= MAX_OUTPUT_COUNT):
        raise ValueError(
            f"distributions needs a y of numbers, in at most {MAX_OUTPUT_COUNT:,} columns. For "
            "classes, pass a column of 0 and 1 for each."
        )
    marginals = read_marginals(distributions, source) if is_stated else None
    factory = EstimatorFactory(
        run.fit.model,
        source,
        IndexRequest(noise, is_stated, threshold),
        partial(read_runs, table, source, options, marginals),
        run.seed,
    )
    if is_stated and factory.columns and factory.trainer is None:
        raise ValueError(
            f"distributions is limited to {MAX_COLUMN_COUNT} inputs that affect y, which must vary "
            f"among the runs, but {len(factory.columns):,} do. Remove distributions."
        )
    p_values = [step.p_value for step in run.steps if step.p_value is not None]
    estimator = factory.build_estimator(
        options, min(p_values, default=1), Reselector(run.fit.model, run.config).select_without
    )
    exceedance = estimator.estimate_exceedance()
    if threshold is not None and exceedance is None:
        return _fit_indicator(X, y, options, noise, distributions, threshold)
    input_names = None
    if is_salib and not source.container.has_names:
        input_names = dict(
            zip(source.container.names, map(str, distributions["names"]), strict=True)
        )
    notes = list_design_limits(factory.design, factory.columns, is_stated, factory.is_independent)
    return IndexFit(
        estimator,
        table,
        source,
        options,
        noise,
        threshold,
        run,
        factory,
        marginals,
        exceedance,
        input_names,
        notes=notes,
    )


def _fit_indicator(
    X: Any, y: Any, options: Options, noise: bool, distributions: Any, threshold: float
) -> IndexFit:
    """Fit the indicator of ``y > threshold`` itself, for data that suits no surrogate of `y`."""
    if is_lazy(X):
        raise TypeError(
            "threshold needs X in memory, unless its columns are independent. Collect X, or pass "
            "the event itself as y."
        )
    X, y, row_data = extract_named_columns(DataArguments.from_options(X, y, options))
    values = convert_to_numbers(
        read_column(open_container(y, "y", "y").columns[0], "y"), slice(None)
    )
    event = np.where(np.isnan(values), np.nan, values > threshold)
    if np.nanmin(event) == np.nanmax(event):
        raise ValueError(
            f"threshold={threshold:g} is outside the range of y, {np.nanmin(values):g} to "
            f"{np.nanmax(values):g}, and no surrogate suits these rows. Pass a threshold within it."
        )
    options = _replace_options(
        options, **{name: row_data[name] for name in row_data.keys() & ROW_ARGUMENTS}
    )
    fit = _fit_calibrated(X, event, options, noise, distributions, None)
    assert fit.factory is not None
    probability = float(fit.source.outputs.means[0])
    return fit._replace(
        threshold=threshold, exceedance=(probability, fit.factory.design.estimate_mean_error())
    )


def build_indices(fit: IndexFit, kind: IndexKind) -> Indices:
    """Return the indices of `kind` from `fit`, with an entry for every factor."""
    estimator, features, outputs = fit.estimator, fit.table.features, fit.source.outputs
    factors, (estimates, std_errors), zero_std_error = estimator.estimate_indices(kind)
    values = scatter_by_factor(features, factors, estimates)
    errors = scatter_by_factor(
        features, features.usable_factors, max(zero_std_error, fit.min_std_error)
    )
    errors[list(factors)] = np.maximum(std_errors, fit.min_std_error)
    by_output = by_output_error = None
    if fit.options.method != "published":
        by_output, by_output_error = (
            np.tile(row, (len(outputs.names), 1)) for row in (values, errors)
        )
        if len(by_output) > 1 and (output_estimates := estimator.estimate_output_indices(kind)):
            by_output[:, list(factors)] = output_estimates.values
            by_output_error[:, list(factors)] = output_estimates.std_errors.clip(fit.min_std_error)
    output_names, constant_names, grid = outputs.names, outputs.constant_names, None
    if fit.coordinates is not None and len(fit.source.target.names) > 1:
        labels = dict(zip(fit.source.target.names, label_outputs(fit.coordinates), strict=True))
        output_names = tuple(labels[name] for name in output_names)
        constant_names = tuple(labels[name] for name in constant_names)
        grid = fit.coordinates, np.array(find_varying_outputs(fit.source))
    probability, probability_error = fit.exceedance or (None, None)
    return Indices(
        names=fit.names,
        values=values,
        std_error=errors,
        kind=kind,
        method=fit.options.method,
        noise_variance=estimator.noise_fraction * fit.table.target.variance if fit.noise else 0.0,
        n_rows=fit.table.rows.source_row_count,
        explained_variance=estimator.explained_fraction,
        has_signal=estimator.has_signal,
        independent_inputs=estimator.independent_inputs,
        by_output=by_output,
        outputs=output_names,
        constant_outputs=constant_names,
        by_output_error=by_output_error,
        stated_distributions=fit.marginals is not None,
        threshold=fit.threshold,
        exceedance_probability=probability,
        exceedance_probability_error=probability_error,
        notes=fit.notes,
        **describe_assumptions(fit.table),
        _output_grid=grid,
    )
