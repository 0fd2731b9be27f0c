"""The SVD that every shrinkage estimator uses, and their common result type.

With the predictors centered and scaled as in MASS::lm.ridge, X = U diag(d) V'. Each estimator
multiplies the least-squares coefficients of the components, gamma = V'b, by shrinkage factors.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from first_py.linear.coding import Coding, NewLevels, build_coding
from first_py.linear.criteria import compute_mean_square
from first_py.linear.frame import ModelFrame
from first_py.linear.qr import factorize_frame
from first_py.linear.table import Table, Tabular, format_row_counts, format_title

_RANK_TOLERANCE = 1e-9  # relative to the largest singular value; smaller ones count as 0


@dataclass(frozen=True, eq=False, repr=False)
class Shrinkage(Tabular):
    """A linear fit in which the coefficient of each principal component is shrunk.

    Attributes
    ----------
    method : str
    terms, names : list of str
        The terms, and the columns of the model matrix with "(Intercept)" first.
    coef : ndarray
        One value for each of `names`, in the original units. A constant column gets 0.
    singular_values, factors : ndarray
        The singular value and the shrinkage factor of each component, largest first.
    rss : float
    n, n_dropped : int
        The numbers of rows used, and of rows dropped for missing values.
    """

    method: str
    terms: list[str]
    names: list[str]
    coef: np.ndarray
    singular_values: np.ndarray
    factors: np.ndarray
    rss: float
    n: int
    n_dropped: int
    _coding: Coding

    @property
    def df(self) -> float:
        """The effective degrees of freedom, without the intercept."""
        return float(self.factors.sum())

    def predict(self, X: Any, *, new_levels: NewLevels = "raise") -> np.ndarray:
        """Predict the response of `X`. See `LinearModel.predict` for `new_levels`."""
        blocks = self._coding.encode_new_data(X, new_levels)
        return np.concatenate([block @ self.coef for block in blocks])

    def summary(self) -> Table:
        """Return the table of coefficients."""
        footer = f"{format_row_counts(self.n, self.n_dropped)}, effective df {self.df:.4g}"
        title = format_title(self.method, self._coding.formula)
        return Table(self.names, {"estimate": self.coef}, title, footer)


class StandardizedSVD:
    """The SVD of the standardized predictors of `frame`, computed from their R factor.

    Attributes
    ----------
    means : ndarray of shape (predictor_count + 1,), or None
        The mean of each predictor, then of the response. None without an intercept.
    scales, inverse_scales : ndarray of shape (predictor_count,)
        Each predictor's standard deviation, and its reciprocal. Both are 0 for a constant.
    singular_values, effects, component_coef : ndarray of shape (component_count,)
        d, U'y and gamma, for the components whose singular value is not zero.
    loadings : ndarray of shape (component_count, predictor_count)
        V'.
    ols_rss, residual_df, residual_variance, is_exact_fit
        Statistics of the fit without shrinkage.
    """

    def __init__(self, frame: ModelFrame) -> None:
        self.row_count = frame.row_count
        self.dropped_count = frame.dropped_count
        self.has_intercept = frame.formula.intercept
        self.coding = build_coding(frame)
        qr = factorize_frame(frame, self.coding)

        # The intercept's row of the R factor holds the means. The rows below it are centered.
        self.means = qr.work[0, 1:] / qr.work[0, 0] if self.has_intercept else None
        offset = int(self.has_intercept)
        x, y = qr.work[offset:, offset:-1], qr.work[offset:, -1]
        norms = np.linalg.norm(x, axis=0)
        is_varying = norms > qr.floors[offset:-1]
        self.scales = np.where(is_varying, norms / np.sqrt(self.row_count), 0.0)
        self.inverse_scales = np.divide(1, self.scales, out=np.zeros(len(norms)), where=is_varying)

        u, singular_values, vt = np.linalg.svd(x * self.inverse_scales, full_matrices=False)
        is_nonzero = singular_values > _RANK_TOLERANCE * singular_values.max(initial=0)
        self.singular_values = singular_values[is_nonzero]
        self.component_count = len(self.singular_values)
        self.loadings = vt[is_nonzero]
        self.effects = y @ u[:, is_nonzero]
        self.component_coef = self.effects / self.singular_values

        self.ols_rss = float(np.sum((y - u[:, is_nonzero] @ self.effects) ** 2))
        self.residual_df = self.row_count - offset - self.component_count
        self.residual_variance = float(compute_mean_square(self.ols_rss, self.residual_df))
        self.is_exact_fit = self.ols_rss <= qr.exact_fit_rss

    def compute_ridge_factors(self, penalty: Any) -> np.ndarray:
        """Return d² / (d² + `penalty`), broadcast with the components on the last axis."""
        eigenvalues = self.singular_values**2
        return eigenvalues / (eigenvalues + penalty)

    def compute_rss(self, factors: np.ndarray) -> Any:
        """Return the residual sum of squares for each row of shrinkage `factors`."""
        return self.ols_rss + np.sum(((1 - factors) * self.effects) ** 2, axis=-1)

    def unstandardize_slopes(self, standardized_slopes: np.ndarray) -> np.ndarray:
        """Convert each row of `standardized_slopes` to original units, with any intercept first."""
        slopes = standardized_slopes * self.inverse_scales
        if self.means is None:
            return slopes
        intercept = self.means[-1] - slopes @ self.means[:-1]
        return np.concatenate([intercept[..., None], slopes], axis=-1)

    def compute_coef(self, factors: np.ndarray) -> np.ndarray:
        """Return the coefficients in original units for each row of shrinkage `factors`."""
        return self.unstandardize_slopes((factors * self.component_coef) @ self.loadings)

    def build_result[Result: Shrinkage](
        self, result_type: type[Result], method: str, factors: np.ndarray, **extra_fields: Any
    ) -> Result:
        """Return the `result_type` for shrinkage `factors`. A subclass needs `extra_fields`."""
        return result_type(
            method=method,
            terms=self.coding.formula.labels,
            names=list(self.coding.names),
            coef=self.compute_coef(factors),
            singular_values=self.singular_values,
            factors=factors,
            rss=float(self.compute_rss(factors)),
            n=self.row_count,
            n_dropped=self.dropped_count,
            _coding=self.coding,
            **extra_fields,
        )
