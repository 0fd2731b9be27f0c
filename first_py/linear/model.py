"""Ordinary least squares, with the statistics that R's lm reports."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, get_args

import numpy as np
from scipy.linalg import lapack
from scipy.special import stdtrit

from first_py._warnings import warn_user
from first_py.linear.coding import Coding, NewLevels, build_coding
from first_py.linear.criteria import (
    compute_mean_square,
    compute_penalty,
    compute_t_p_values,
    run_f_test,
)
from first_py.linear.formula import parse_formula
from first_py.linear.frame import ModelFrame, build_model_frame, read_model_frame
from first_py.linear.influence import Influence, compute_deleted_residuals, compute_influence
from first_py.linear.qr import Factorisation, factorize_frame
from first_py.linear.table import Table, Tabular, format_row_counts, format_title
from first_py.options import check_choice, check_fraction

Interval = Literal["confidence", "prediction"]

# The relative rounding error allowed when an aliased column is reconstructed from the basis.
_ESTIMABILITY_TOLERANCE = 1e-12


@dataclass(frozen=True, eq=False, repr=False)
class LinearModel(Tabular):
    """A least-squares fit. It keeps a copy of its data, for diagnostics and `update`.

    Attributes
    ----------
    formula : str
    terms : list of str
        The terms, without the intercept. A categorical is one term.
    names : list of str
        The columns of the model matrix, "(Intercept)" first.
    coef, std_error : ndarray
        One value for each of `names`; NaN for an aliased column.
    n, n_dropped : int
        The numbers of rows used, and of rows dropped for missing values.
    rank, df_resid : int
        The number of estimable coefficients, and the residual degrees of freedom.
    rss, sigma, r2, adj_r2, loglik, aic, aicc, bic : float
        As R's summary, logLik, AIC and BIC report them.
    """

    formula: str
    terms: list[str]
    names: list[str]
    coef: np.ndarray
    std_error: np.ndarray
    n: int
    n_dropped: int
    rank: int
    df_resid: int
    rss: float
    sigma: float
    r2: float
    adj_r2: float
    loglik: float
    aic: float
    aicc: float
    bic: float
    _frame: ModelFrame
    _coding: Coding
    _qr: Factorisation

    @property
    def rows(self) -> np.ndarray:
        """The indices in the data of the rows used."""
        return np.flatnonzero(self._frame.kept)

    @cached_property
    def fitted(self) -> np.ndarray:
        """The fitted value of each row used."""
        return np.concatenate([self._predict_block(block) for block in self._iterate_blocks()])

    @property
    def residuals(self) -> np.ndarray:
        """The response minus the fitted values."""
        return self._frame.y - self.fitted

    @property
    def f_statistic(self) -> tuple[float, int, int]:
        """F against the null model, with its numerator and denominator degrees of freedom."""
        null_rank = int(self._frame.formula.intercept)
        model_sum_of_squares = np.sum(self._qr.effects[null_rank:] ** 2)
        model_df = self.rank - null_rank
        f_statistic, _ = run_f_test(model_sum_of_squares, model_df, self.rss, self.df_resid)
        return float(f_statistic), model_df, self.df_resid

    @property
    def condition_number(self) -> float:
        """The 2-norm condition number of the model matrix; infinite if a column is aliased."""
        if self.rank < len(self.names):
            return np.inf
        return float(np.linalg.cond(self._qr.r_factor)) if self.rank else np.nan

    @property
    def term_columns(self) -> dict[str, list[int]]:
        """The indices of each term's columns in the model matrix."""
        return dict(zip(self.terms, map(list, self._coding.groups), strict=True))

    def model_matrix(self) -> np.ndarray:
        """Return the model matrix, with shape (n, len(names))."""
        return np.vstack(list(self._iterate_blocks()))

    def effects(self) -> np.ndarray:
        """Return Q'y as R does: the `rank` effects of the columns, then the residual effects."""
        if not self.rank:
            return self._frame.y.copy()
        # The signs and the residual effects depend on the full Q, which the fit never forms.
        packed_qr, tau = lapack.dgeqrf(self.model_matrix()[:, list(self._qr.basis)])[:2]
        return lapack.dormqr("L", "T", packed_qr, tau, self._frame.y[:, None], 1)[0][:, 0]

    def summary(self) -> Table:
        """Return the coefficient table, with the goodness-of-fit statistics in its footer."""
        if self.rss <= self._qr.exact_fit_rss and self.df_resid:
            warn_user("The fit is exact, so its t and F tests reflect only rounding error.")
        with np.errstate(divide="ignore", invalid="ignore"):
            t_statistics = self.coef / self.std_error
        columns = {
            "estimate": self.coef,
            "se": self.std_error,
            "t": t_statistics,
            "p": compute_t_p_values(t_statistics, self.df_resid),
        }
        return Table(self.names, columns, format_title("lm", self.formula), self._format_footer())

    def predict(
        self,
        X: Any = None,
        *,
        interval: Interval | None = None,
        level: float = 0.95,
        new_levels: NewLevels = "raise",
    ) -> np.ndarray:
        """Predict the response. A row with a missing value gets NaN.

        Parameters
        ----------
        X : table, optional
            New rows: a frame, matched by name, or an array with the column order of the fit's X.
            The default is the rows used in the fit.
        interval : {"confidence", "prediction"}, optional
            Add limits for the mean, or for one new observation.
        level : float
            The coverage of the interval.
        new_levels : {"raise", "average"}
            For a level that is not in the training data: raise ValueError, or use the average
            effect over the training rows.

        Returns
        -------
        ndarray
            Shape (n,), or (n, 3) with an interval: the prediction, lower and upper limit.
        """
        check_fraction("level", level)
        if interval is not None:
            check_choice("interval", interval, get_args(Interval))
        blocks = self._iterate_blocks() if X is None else self._iterate_new_blocks(X, new_levels)
        if interval is None:
            return np.concatenate([self._predict_block(block) for block in blocks])
        means, leverages = np.hstack(
            [(self._predict_block(block), self._compute_leverages(block)) for block in blocks]
        )
        relative_variances = leverages + 1 if interval == "prediction" else leverages
        standard_errors = self.sigma * np.sqrt(relative_variances)
        half_widths = stdtrit(self.df_resid, (1 + level) / 2) * standard_errors
        return np.column_stack([means, means - half_widths, means + half_widths])

    def influence(self) -> Influence:
        """Return hat values, Cook's distances, and standardized and studentized residuals."""
        leverages = [self._compute_leverages(block) for block in self._iterate_blocks()]
        return compute_influence(self.rows, self.residuals, np.concatenate(leverages), self.rank)

    def dfbeta(self) -> np.ndarray:
        """Return `coef` minus its estimate without each row, with shape (n, len(names))."""
        q_factor = np.vstack([self._compute_q_rows(block) for block in self._iterate_blocks()])
        deleted_residuals = compute_deleted_residuals(self.residuals, np.sum(q_factor**2, axis=1))
        changes = np.full((self.n, len(self.names)), np.nan)
        changes[:, list(self._qr.basis)] = (
            q_factor @ self._qr.inverse.T * np.nan_to_num(deleted_residuals)[:, None]
        )
        return changes

    def dfbetas(self) -> np.ndarray:
        """Return `dfbeta` divided by the standard errors, with sigma estimated without each row."""
        with np.errstate(divide="ignore", invalid="ignore"):
            return self.dfbeta() / np.outer(self.influence().sigma, self.std_error / self.sigma)

    def _format_footer(self) -> str:
        """Return the goodness-of-fit statistics as three lines of text."""
        f_statistic, model_df, residual_df = self.f_statistic
        aliased_count = len(self.names) - self.rank
        aliased_note = f", {aliased_count} aliased (NA)" if aliased_count else ""
        return (
            f"{format_row_counts(self.n, self.n_dropped)}, "
            f"sigma {self.sigma:.4g} on {residual_df} df{aliased_note}\n"
            f"R2 {self.r2:.4f}, adjusted {self.adj_r2:.4f}, "
            f"F {f_statistic:.4g} on {model_df} and {residual_df} df\n"
            f"AIC {self.aic:.2f}, AICc {self.aicc:.2f}, BIC {self.bic:.2f}"
        )

    def _iterate_blocks(self) -> Iterator[np.ndarray]:
        """Return an iterator over row blocks of the training data's model matrix."""
        return self._coding.iterate_blocks(self._frame.values, self.n)

    def _iterate_new_blocks(self, X: Any, new_levels: NewLevels) -> Iterator[np.ndarray]:
        """Yield row blocks of the model matrix of `X`, then warn if any row is not estimable.

        A row is estimable if its aliased columns are the same linear combinations of the basis as
        in the training data.
        """
        qr = self._qr
        basis = list(qr.basis)
        aliased = np.flatnonzero(np.isnan(self.coef))
        alias_matrix = qr.solve_system(qr.work[: self.rank, aliased])
        non_estimable_count = 0
        for block in self._coding.encode_new_data(X, new_levels):
            if aliased.size:
                basis_block = block[:, basis]
                deviations = np.abs(block[:, aliased] - basis_block @ alias_matrix)
                rounding_errors = (
                    _ESTIMABILITY_TOLERANCE * np.abs(basis_block) @ np.abs(alias_matrix)
                )
                tolerances = qr.floors[aliased] + rounding_errors
                non_estimable_count += int(np.any(deviations > tolerances, axis=1).sum())
            yield block
        if non_estimable_count:
            warn_user(
                f"{non_estimable_count} predictions depend on aliased coefficients, such as that "
                "of an empty cell. Those are not estimable from the data, and count as 0, as in R."
            )

    def _predict_block(self, block: np.ndarray) -> np.ndarray:
        """Return the prediction for each row of `block`, with 0 for aliased coefficients."""
        return block @ np.nan_to_num(self.coef)

    def _compute_q_rows(self, block: np.ndarray) -> np.ndarray:
        """Return the rows of Q = X R⁻¹ for `block`, with shape (len(block), rank)."""
        return block[:, list(self._qr.basis)] @ self._qr.inverse

    def _compute_leverages(self, block: np.ndarray) -> np.ndarray:
        """Return x'(X'X)⁻¹x for each row x of `block`."""
        return np.sum(self._compute_q_rows(block) ** 2, axis=1)


def fit_least_squares(frame: ModelFrame, null_qr: Factorisation | None = None) -> LinearModel:
    """Fit all terms of `frame`. `null_qr` is the result of `factorize_frame`, if already known."""
    coding = build_coding(frame)
    if null_qr is None:
        null_qr = factorize_frame(frame, coding)
    row_count = frame.row_count
    qr = null_qr.add_columns(range(null_qr.rank, len(coding.names)))
    residual_df = row_count - qr.rank
    variance = float(compute_mean_square(qr.rss, residual_df))
    coef, std_error = np.full((2, len(coding.names)), np.nan)
    coef[list(qr.basis)] = qr.solve_system(qr.effects)
    std_error[list(qr.basis)] = np.sqrt(variance) * np.linalg.norm(qr.inverse, axis=1)
    deviance = _compute_deviance(qr.rss, row_count)
    parameter_count = qr.rank + 1  # including the variance
    return LinearModel(
        formula=str(frame.formula),
        terms=frame.formula.labels,
        names=list(coding.names),
        coef=coef,
        std_error=std_error,
        n=row_count,
        n_dropped=frame.dropped_count,
        rank=qr.rank,
        df_resid=residual_df,
        rss=qr.rss,
        sigma=variance**0.5,
        r2=1 - qr.rss / null_qr.rss,
        adj_r2=1 - variance * (row_count - null_qr.rank) / null_qr.rss,
        loglik=-deviance / 2,
        aic=deviance + float(compute_penalty("aic", parameter_count, row_count)),
        aicc=deviance + float(compute_penalty("aicc", parameter_count, row_count)),
        bic=deviance + float(compute_penalty("bic", parameter_count, row_count)),
        _frame=frame,
        _coding=coding,
        _qr=qr,
    )


def _compute_deviance(rss: float, row_count: int) -> float:
    """Return -2 times the maximized Gaussian log-likelihood, for `rss` on `row_count` rows."""
    if not rss:
        return -np.inf
    return float(row_count * (np.log(2 * np.pi * rss / row_count) + 1))


def lm(X: Any, y: Any = None, *, data: Any = None) -> LinearModel:
    """Fit a linear model by least squares, as R's lm does.

    Parameters
    ----------
    X : table or str
        An array or a frame of predictors, to which an intercept is added; or a formula such as
        ``"y ~ a + f"``. A formula is code: never take one from an untrusted source.
    y : vector or table
        The response or, if `X` is a formula, its data.
    data : table, optional
        The formula's data, as a keyword argument.

    Returns
    -------
    LinearModel
        Fitted to the rows that have no missing value. `n_dropped` counts the other rows.
    """
    return fit_least_squares(read_model_frame(X, y, data))


def update(model: LinearModel, formula: str) -> LinearModel:
    """Fit a modified formula to the data of `model`.

    Parameters
    ----------
    model : LinearModel
    formula : str
        A dot means the same side of `model.formula`, as in ``". ~ . - x"`` or ``"log(.) ~ ."``.

    Returns
    -------
    LinearModel
    """
    frame = model._frame
    new_formula = parse_formula(formula, frame.columns, frame.formula)
    return fit_least_squares(build_model_frame(new_formula, frame.columns, frame.positions))
