"""Information criteria, F tests and t tests, vectorized over candidate models."""

from typing import Any, Literal, NamedTuple

import numpy as np
from scipy.special import betaincc, fdtrc, stdtr

InformationCriterion = Literal["aic", "aicc", "bic"]

# As t² / (t² + df) nears 1 its complement loses digits, so above this value stdtr is used.
_MAX_BETA_ARGUMENT = 0.5


class ModelComparison(NamedTuple):
    """F tests between pairs of nested models. Each field has one value for each pair."""

    df: np.ndarray
    sum_of_squares: np.ndarray
    f_statistic: np.ndarray
    p_value: np.ndarray


def compute_penalty(criterion: str, parameter_count: Any, row_count: int) -> Any:
    """Return the penalty of `criterion` for `parameter_count` parameters, including the variance.

    AICc is infinite where it is undefined: `row_count` <= `parameter_count` + 1.
    """
    if criterion == "bic":
        return parameter_count * np.log(row_count)
    aic_penalty = 2.0 * parameter_count
    if criterion == "aic":
        return aic_penalty
    denominator = row_count - parameter_count - 1
    correction = aic_penalty * (parameter_count + 1) / np.maximum(denominator, 1)
    return aic_penalty + np.where(denominator > 0, correction, np.inf)


def compute_criterion(criterion: str, rss: Any, rank: Any, row_count: int) -> Any:
    """Return `criterion` for models with `rss` and `rank`, on the scale of R's extractAIC.

    That scale has no penalty for the variance parameter.
    """
    penalty = compute_penalty(criterion, rank + 1, row_count)
    variance_penalty = np.log(row_count) if criterion == "bic" else 2.0
    with np.errstate(divide="ignore"):
        return row_count * np.log(rss / row_count) + penalty - variance_penalty


def compute_mean_square(sum_of_squares: Any, df: Any) -> Any:
    """Return `sum_of_squares` / `df`, or NaN where `df` is 0."""
    return sum_of_squares / np.where(df == 0, np.nan, df)


def run_f_test(sum_of_squares: Any, df: Any, rss: Any, residual_df: Any) -> tuple[Any, Any]:
    """Return F and its p-value for `sum_of_squares` on `df`, against the larger model's `rss`."""
    with np.errstate(divide="ignore", invalid="ignore"):
        residual_variance = compute_mean_square(rss, residual_df)
        f_statistic = compute_mean_square(sum_of_squares, df) / residual_variance
        return f_statistic, fdtrc(np.abs(df), residual_df, f_statistic)


def compare_nested_models(
    rss: Any, rank: Any, other_rss: Any, other_rank: Any, row_count: int
) -> ModelComparison:
    """Test (`rss`, `rank`) against (`other_rss`, `other_rank`). Either model may be the larger."""
    df = np.abs(other_rank - rank)
    sum_of_squares = np.where(df > 0, np.abs(other_rss - rss), 0.0)
    residual_df = row_count - np.maximum(rank, other_rank)
    f_statistic, p_value = run_f_test(sum_of_squares, df, np.minimum(rss, other_rss), residual_df)
    return ModelComparison(df, sum_of_squares, f_statistic, p_value)


def compute_t_p_values(t_statistics: np.ndarray, df: int) -> np.ndarray:
    """Return two-sided p-values of `t_statistics`. Unlike stdtr, this matches R below 1e-308."""
    with np.errstate(divide="ignore", invalid="ignore"):
        beta_argument = 1 / (1 + df / t_statistics**2)
    return np.where(
        beta_argument < _MAX_BETA_ARGUMENT,
        betaincc(0.5, df / 2, beta_argument),
        2 * stdtr(df, -np.abs(t_statistics)),
    )
