"""Fitting the blocks of a forward path under a link, which gives a `Predictor`."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from first_py._prediction.blocks import INTERCEPT, BasisLibrary, Block
from first_py._prediction.contributions import compute_term_moments
from first_py._prediction.dense_ridge import DenseRidge
from first_py._prediction.gram import FLAT_PRIOR
from first_py._prediction.hyperparameters import MIN_LOG_LINK_RELATIVE_RANGE
from first_py._prediction.link import (
    LinkProblem,
    choose_link,
    compute_variance_function,
    fit_link,
)
from first_py._prediction.predictor import Predictor
from first_py._prediction.schema import InputSchema
from first_py._prediction.target import TrainingTarget
from first_py._prediction.training import TrainingSet


class _TargetScaling(NamedTuple):
    """y = offset + scale * (the target of a link), for each output; shape (outputs, 1)."""

    offsets: NDArray[np.float64]
    scales: NDArray[np.float64]


def check_link(link: str, target: TrainingTarget) -> None:
    """Raise ValueError if `link` cannot model `target`."""
    if link == "log" and (target.classes is not None or target.values.min() < 0):
        raise ValueError(
            "link='log' needs a y of numbers, none of them negative. Pass link='auto'."
        )
    if link == "logit" and not 0 <= target.values.min() <= target.values.max() <= 1:
        raise ValueError(
            "link='logit' needs a y of classes, or of numbers from 0 to 1. Pass link='auto'."
        )


def build_link_problem(
    training: TrainingSet,
    target: TrainingTarget,
    library: BasisLibrary,
    blocks: Sequence[Block],
    prior_variances: Sequence[float],
    link: str,
) -> tuple[LinkProblem, str, _TargetScaling]:
    """Return the regression of `target` on an intercept and `blocks`, its link, and its scaling."""
    blocks = [INTERCEPT, *blocks]
    problem = LinkProblem(
        values=library.evaluate(blocks),
        block_of_term=np.repeat(np.arange(len(blocks)), [len(block.terms) for block in blocks]),
        prior_variances=np.array([*FLAT_PRIOR, *prior_variances]),
        target=target.values,
        weights=training.weights,
        is_categorical=target.classes is not None,
    )
    link = _resolve_link(link, problem)
    scaling = _choose_scaling(link, problem)
    scaled_target = (target.values - scaling.offsets) / scaling.scales
    return problem._replace(target=scaled_target), link, scaling


def fit_predictor(
    training: TrainingSet,
    target: TrainingTarget,
    library: BasisLibrary,
    blocks: Sequence[Block],
    prior_variances: Sequence[float],
    dense: DenseRidge | None,
    columns: NDArray[np.intp],
    link: str,
) -> Predictor:
    """Fit `blocks` to `target`, and average with the `dense` ridge regression if there is one.

    `columns` are those of `training` that the model may use, in increasing order.
    """
    problem, link, scaling = build_link_problem(
        training, target, library, blocks, prior_variances, link
    )
    fit = fit_link(problem, link)
    terms = np.concatenate([block.terms for block in (INTERCEPT, *blocks)])
    coefficients = fit.coefficients
    if dense is not None:
        terms = np.concatenate([terms, *(block.terms for block in (INTERCEPT, *dense.blocks))])
        coefficients = np.vstack([coefficients, _fit_dense_link(problem, library, dense, link)]) / 2

    functions, renumbered_terms = np.unique(np.append(terms, -1), return_inverse=True)
    functions = functions[1:]  # without the -1 that pads terms
    schema = InputSchema((), 0, False)
    if training.schema is not None:
        schemas = tuple(training.schema.columns[column] for column in columns)
        schema = training.schema._replace(columns=schemas)
    lower_bounds, upper_bounds = _choose_bounds(target)
    names = training.table.features.names
    predictor = Predictor(
        schema=schema,
        mapper=library.mapper.select_columns(columns),
        tables=library.tables[functions],
        function_columns=np.searchsorted(columns, library.function_columns[functions]),
        terms=renumbered_terms[:-1].reshape(terms.shape) - 1,
        coefficients=coefficients,
        link=link,
        offsets=scaling.offsets,
        scales=scaling.scales,
        lower_bounds=lower_bounds,
        upper_bounds=upper_bounds,
        covariance_factor=fit.covariance_factor.astype(np.float32),
        dispersions=np.empty(0),
        smoothers=(),
        classes=target.classes,
        row_count=len(training.weights),
        factor_names=tuple(names[factor] for factor in training.factor_of_column[columns]),
        target_labels=target.labels,
        term_moments=np.empty(0),
        score_dispersion=fit.dispersion,
        is_log_hazard=training.table.rows.events is not None,
    )
    mean = fit.mean if dense is None else predictor.predict_spline_mean(training.values[columns])
    smoothers, residuals = [], problem.target - mean
    for smoother_fit in training.fit_smoothers(library.mapper, residuals, columns):
        smoothers.append(smoother_fit.build_smoother(columns))
        residuals = residuals - smoother_fit.predictions
    residual_fraction = 1 - fit.effective_parameter_count / len(training.weights)
    noise_variances = np.average(residuals**2, 1, training.weights) / residual_fraction
    noise_variances += (target.replicate_stds / scaling.scales[:, 0]) ** 2
    mean_variances = np.average(compute_variance_function(link, fit.mean), 1, training.weights)
    dispersions = (noise_variances / (mean_variances + 1e-300))[:, None]
    moments = compute_term_moments(predictor, training.values[columns], training.weights)
    return predictor._replace(
        smoothers=tuple(smoothers), dispersions=dispersions, term_moments=moments
    )


def _resolve_link(link: str, problem: LinkProblem) -> str:
    """Return the link to fit, given the option `link`."""
    values = problem.target
    if problem.is_categorical and link != "identity":
        return "logit" if len(values) == 1 else "softmax"
    if link != "auto":
        return link
    if len(values) > 1 or not 0 <= values.min() < (1 - MIN_LOG_LINK_RELATIVE_RANGE) * values.max():
        return "identity"
    if ((values == 0) | (values == 1)).all():
        return "logit"
    return choose_link(problem._replace(target=values / values.max()))


def _choose_scaling(link: str, problem: LinkProblem) -> _TargetScaling:
    """Return a scaling that makes each output of order 1, and keeps it within the link's range."""
    values, zeros = problem.target, np.zeros((len(problem.target), 1))
    if problem.is_categorical or link == "logit":
        return _TargetScaling(zeros, zeros + 1)
    magnitudes = np.abs(values).max(axis=1, keepdims=True) + 1e-300  # Squares could overflow.
    means = np.average(values / magnitudes, 1, problem.weights, keepdims=True)
    if link == "log":
        return _TargetScaling(zeros, means * magnitudes + 1e-300)
    variances = np.average((values / magnitudes - means) ** 2, 1, problem.weights, keepdims=True)
    return _TargetScaling(means * magnitudes, np.sqrt(variances) * magnitudes + 1e-300)


def _choose_bounds(target: TrainingTarget) -> tuple[NDArray, NDArray]:
    """Return the range of each output: that of a probability, or that seen in training."""
    values = target.values
    if target.classes is not None:
        return np.zeros((len(values), 1)), np.ones((len(values), 1))
    return values.min(axis=1, keepdims=True), values.max(axis=1, keepdims=True)


def _fit_dense_link(
    problem: LinkProblem, library: BasisLibrary, dense: DenseRidge, link: str
) -> NDArray[np.float64]:
    """Return the coefficients of the intercept and of the terms of `dense`, under `link`."""
    components = dense.axes @ library.evaluate(dense.blocks)
    problem = problem._replace(
        values=np.vstack([problem.values[:1], components]),
        block_of_term=np.repeat([0, 1], [1, len(components)]),
        prior_variances=np.array([*FLAT_PRIOR, dense.prior_variance]),
    )
    coefficients = fit_link(problem, link).coefficients
    return np.vstack([coefficients[:1], dense.axes.T @ coefficients[1:]])
