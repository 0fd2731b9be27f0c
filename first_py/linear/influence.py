"""Leave-one-out influence diagnostics of a least-squares fit."""

from dataclasses import dataclass

import numpy as np

from first_py.linear.criteria import compute_mean_square
from first_py.linear.table import Table, Tabular

_UNIT_LEVERAGE_THRESHOLD = 1 - 1e-10  # A larger leverage is 1, up to rounding error.


@dataclass(frozen=True, eq=False, repr=False)
class Influence(Tabular):
    """Deletion diagnostics, with one value for each row used, named as in R.

    A row with leverage 1 has NaN for `cooks_distance`, `rstandard` and `rstudent`.

    Attributes
    ----------
    rows : ndarray
        The indices of the rows in the data.
    hat, cooks_distance : ndarray
        Leverage and Cook's distance.
    rstandard, rstudent : ndarray
        Internally and externally studentized residuals.
    sigma : ndarray
        The residual standard deviation without each row.
    press : float
        The sum of squared leave-one-out residuals.
    """

    rows: np.ndarray
    hat: np.ndarray
    cooks_distance: np.ndarray
    rstandard: np.ndarray
    rstudent: np.ndarray
    sigma: np.ndarray
    press: float

    def summary(self) -> Table:
        """Return `hat`, `cooks_distance`, `rstandard` and `rstudent` as a table."""
        names = ("hat", "cooks_distance", "rstandard", "rstudent")
        return Table(list(map(str, self.rows)), {name: getattr(self, name) for name in names})


def compute_deleted_residuals(residuals: np.ndarray, leverages: np.ndarray) -> np.ndarray:
    """Return the leave-one-out residuals, `residuals` / (1 - `leverages`), or NaN at leverage 1."""
    return residuals / np.where(leverages < _UNIT_LEVERAGE_THRESHOLD, 1 - leverages, np.nan)


def compute_influence(
    rows: np.ndarray, residuals: np.ndarray, leverages: np.ndarray, rank: int
) -> Influence:
    """Compute the diagnostics of `rows` from the `residuals`, `leverages` and `rank` of a fit."""
    rss = residuals @ residuals
    residual_df = len(rows) - rank
    deleted_residuals = compute_deleted_residuals(residuals, leverages)
    deleted_rss = np.maximum(rss - np.nan_to_num(residuals * deleted_residuals), 0)
    deleted_sigma = np.sqrt(compute_mean_square(deleted_rss, max(residual_df - 1, 0)))
    leverages = np.where(np.isnan(deleted_residuals), 1.0, leverages)
    with np.errstate(divide="ignore", invalid="ignore"):
        scaled_residuals = deleted_residuals * np.sqrt(1 - leverages)
        rstandard = scaled_residuals / np.sqrt(compute_mean_square(rss, residual_df))
        return Influence(
            rows=rows,
            hat=leverages,
            cooks_distance=rstandard**2 * leverages / ((1 - leverages) * rank),
            rstandard=rstandard,
            rstudent=scaled_residuals / deleted_sigma,
            sigma=deleted_sigma,
            press=float(deleted_residuals @ deleted_residuals),
        )
