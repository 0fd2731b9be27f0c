"""Ridge regression along a path of penalties, as MASS::lm.ridge computes it."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from first_py._extras import import_extra
from first_py._plots import add_line_legend
from first_py.linear.frame import read_model_frame
from first_py.linear.spectrum import Shrinkage, StandardizedSVD
from first_py.linear.table import Table
from first_py.options import check_non_negative

_MAX_LABELED_LINES = 10  # the number of colors in matplotlib's default cycle

# The default grid runs from almost no shrinkage to almost total shrinkage.
_DEFAULT_PENALTY_COUNT = 100
_MIN_RELATIVE_PENALTY = 1e-4  # times the smallest squared singular value
_MAX_RELATIVE_PENALTY = 1e3  # times the largest


@dataclass(frozen=True, eq=False, repr=False)
class Ridge(Shrinkage):
    """A ridge path. The attributes of `Shrinkage` describe the fit at `best_lambda`.

    Attributes
    ----------
    lambdas, gcv : ndarray
        The penalties, and the generalized cross-validation score of each.
    path : ndarray
        One row of coefficients for each penalty, in the original units.
    best_lambda : float
        The penalty with the lowest GCV.
    lambda_hkb, lambda_lw : float
        The Hoerl-Kennard-Baldwin and Lawless-Wang estimates of the penalty. They are NaN with a
        single component, or if least squares has no residual degree of freedom.
    scales : ndarray
        The standard deviation (divisor n) of each column except the intercept.
    """

    lambdas: np.ndarray
    gcv: np.ndarray
    path: np.ndarray
    best_lambda: float
    lambda_hkb: float
    lambda_lw: float
    scales: np.ndarray

    def summary(self) -> Table:
        """Return the table of coefficients at `best_lambda`."""
        table = super().summary()
        estimates = (
            f"GCV {self.best_lambda:.4g}, HKB {self.lambda_hkb:.4g}, L-W {self.lambda_lw:.4g}"
        )
        return replace(table, footer=f"{table.footer}\nlambda: {estimates}")

    def plot(self, ax: Any = None) -> Any:
        """Draw the ridge trace: each standardized coefficient against the penalty.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
            The default is the Axes of a new figure.

        Returns
        -------
        matplotlib.axes.Axes
        """
        if ax is None:
            _, ax = import_extra("matplotlib.pyplot", "plot").subplots(layout="constrained")
        first_slope = len(self.names) - len(self.scales)
        penalty_order = np.argsort(self.lambdas)
        lambdas = self.lambdas[penalty_order]
        slopes = self.path[penalty_order, first_slope:] * self.scales
        columns_by_magnitude = np.argsort(-np.abs(slopes).max(axis=0), kind="stable")
        labeled_columns, unlabeled_columns = np.split(columns_by_magnitude, [_MAX_LABELED_LINES])
        marker = "o" if len(lambdas) == 1 else None
        lines = ax.plot(lambdas, slopes[:, labeled_columns], marker=marker)
        ax.plot(lambdas, slopes[:, unlabeled_columns], color="0.8", linewidth=0.8, zorder=1)
        best_lambda_line = ax.axvline(self.best_lambda, color="0.3", linestyle=":")
        ax.set(xlabel="penalty λ", ylabel="coefficient per standard deviation")
        ax.set_xscale("log" if lambdas[0] > 0 else "linear")
        labels = [self.names[first_slope + column] for column in labeled_columns]
        add_line_legend(ax, [*lines, best_lambda_line], [*labels, "lowest GCV"])
        return ax


def ridge(X: Any, y: Any = None, *, data: Any = None, lambdas: Any = None) -> Ridge:
    """Minimize RSS + lambda * |b|² over standardized predictors, and choose lambda by GCV.

    Parameters
    ----------
    X, y, data
        As for `lm`. The intercept is not penalized.
    lambdas : float or vector, optional
        The penalties. The default is 100 values on a log scale, from almost no shrinkage to almost
        total shrinkage.

    Returns
    -------
    Ridge
    """
    if lambdas is not None:
        check_non_negative("lambdas", lambdas)
    svd = StandardizedSVD(read_model_frame(X, y, data))
    penalties = _build_penalty_grid(svd) if lambdas is None else np.array(lambdas, float, ndmin=1)
    factors = svd.compute_ridge_factors(penalties[:, None])
    gcv = _compute_gcv(svd, factors)
    best_index = gcv.argmin()
    lambda_hkb, lambda_lw = _estimate_penalties(svd)
    return svd.build_result(
        Ridge,
        "ridge",
        factors[best_index],
        lambdas=penalties,
        gcv=gcv,
        path=svd.compute_coef(factors),
        best_lambda=float(penalties[best_index]),
        lambda_hkb=lambda_hkb,
        lambda_lw=lambda_lw,
        scales=svd.scales,
    )


def _build_penalty_grid(svd: StandardizedSVD) -> np.ndarray:
    """Return log-spaced penalties that span the squared singular values of `svd`."""
    eigenvalues = svd.singular_values**2 if svd.component_count else np.ones(1)
    min_penalty = _MIN_RELATIVE_PENALTY * eigenvalues[-1]
    max_penalty = _MAX_RELATIVE_PENALTY * eigenvalues[0]
    return np.geomspace(min_penalty, max_penalty, _DEFAULT_PENALTY_COUNT)


def _compute_gcv(svd: StandardizedSVD, factors: np.ndarray) -> np.ndarray:
    """Return RSS / (residual df)² for each row of `factors`, or infinity where df <= 0."""
    # lm.ridge does not count the intercept. If least squares interpolates, GCV would then tend to 0
    # with the penalty and always choose no shrinkage, so in that case the intercept is counted.
    total_df = svd.row_count if svd.residual_df else svd.row_count - svd.has_intercept
    residual_df = total_df - factors.sum(axis=1)
    gcv = np.full(len(factors), np.inf)
    return np.divide(svd.compute_rss(factors), residual_df**2, out=gcv, where=residual_df > 0)


def _estimate_penalties(svd: StandardizedSVD) -> tuple[float, float]:
    """Return the Hoerl-Kennard-Baldwin and Lawless-Wang penalties for `svd`, as lm.ridge does."""
    if svd.component_count < 2:
        return np.nan, np.nan
    numerator = (svd.component_count - 2) * svd.residual_variance
    with np.errstate(divide="ignore", invalid="ignore"):
        lambda_hkb = numerator / np.sum(svd.component_coef**2)
        lambda_lw = numerator * svd.row_count / np.sum(svd.effects**2)
    return float(lambda_hkb), float(lambda_lw)
