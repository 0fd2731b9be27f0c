"""The QR factorization that every fit uses, with updates that add and drop columns.

One pass over the rows reduces [X y] to its R factor, which has the same inner products. All later
updates apply orthogonal transformations to that small matrix, and never read the rows again.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy.linalg import blas, lapack, solve_triangular

from first_py.linear.coding import Coding
from first_py.linear.frame import ModelFrame

# R's rank tolerance, but relative to a column's centered norm, so that an offset has no effect.
_ALIASING_TOLERANCE = 1e-7
# The same for the response. Smaller residuals are rounding error.
_EXACT_FIT_TOLERANCE = 1e-12
# Relative to a column's uncentered norm. Smaller differences are below the precision of the input.
_ROUNDING_TOLERANCE = 1e-14
# The square of a smaller norm is close to underflow.
_MIN_COLUMN_NORM = 1e-140
# Cholesky multiplies the rounding error by the variance inflation factor.
_MAX_CHOLESKY_VARIANCE_INFLATION = 1e3
# The number of columns in one blocked Householder update.
_PANEL_WIDTH = 16


@dataclass(frozen=True, eq=False)
class Factorisation:
    """Q'[X y], for an orthogonal Q that makes the columns in `basis` upper triangular.

    Instances are immutable: the methods that change the model return a copy.

    Attributes
    ----------
    work : ndarray of shape (at most column_count + 1, column_count + 1)
        Q'[X y]. Its first `rank` rows are coordinates in the model's column space, and the other
        rows are the residuals of each column.
    floors : ndarray of shape (column_count + 1,)
        For each column, the residual norm at or below which the residual counts as zero.
    members : tuple of int
        The model's columns, in order of entry.
    basis : tuple of int
        The `members` that are not aliased with earlier members.
    """

    work: np.ndarray
    floors: np.ndarray
    members: tuple[int, ...] = ()
    basis: tuple[int, ...] = ()

    @property
    def rank(self) -> int:
        """The number of estimable coefficients."""
        return len(self.basis)

    @property
    def r_factor(self) -> np.ndarray:
        """The R factor of the columns in `basis`, with shape (rank, rank)."""
        return self.work[: self.rank, list(self.basis)]

    @property
    def effects(self) -> np.ndarray:
        """The first `rank` entries of Q'y."""
        return self.work[: self.rank, -1]

    @cached_property
    def rss(self) -> float:
        """The residual sum of squares."""
        return float(self.work[self.rank :, -1] @ self.work[self.rank :, -1])

    @property
    def exact_fit_rss(self) -> float:
        """The largest RSS that rounding error alone can produce."""
        return self.floors[-1] ** 2

    @cached_property
    def inverse(self) -> np.ndarray:
        """The inverse of `r_factor`."""
        return lapack.dtrtri(self.r_factor)[0] if self.rank else self.r_factor

    def clip_rss(self, rss: Any) -> Any:
        """Return `rss` raised to at least `exact_fit_rss`, so that all exact fits compare equal."""
        return np.maximum(rss, self.exact_fit_rss)

    def solve_system(self, right_side: np.ndarray) -> np.ndarray:
        """Solve `r_factor` @ x = `right_side` by back substitution."""
        return solve_triangular(self.r_factor, right_side) if right_side.size else right_side

    def restrict_to_columns(self, columns: list[int], has_intercept: bool) -> Factorisation:
        """Return the null model of the matrix that has only `columns`, renumbered from 0."""
        indices = [*columns, -1]
        return _make_null_factorization(self.work[:, indices], self.floors[indices], has_intercept)

    def add_columns(self, columns: Iterable[int]) -> Factorisation:
        """Return the model with `columns` added in order. As in R, aliased ones are skipped."""
        new_members = tuple(columns)
        work = self.work.copy(order="F")
        basis = list(self.basis)
        pending = np.array(new_members, dtype=np.intp)
        while pending.size:
            residuals = work[len(basis) :]
            pending = pending[np.linalg.norm(residuals[:, pending], axis=0) > self.floors[pending]]
            if pending.size:
                panel = pending[: min(_PANEL_WIDTH, len(residuals))]
                added_count = _triangularize_panel(residuals, panel, self.floors)
                basis += pending[:added_count].tolist()
                pending = pending[added_count:]
        return Factorisation(work, self.floors, self.members + new_members, tuple(basis))

    def drop_columns(self, columns: Sequence[int]) -> Factorisation:
        """Return the model without `columns`. Only later members are triangularized again."""
        first_index = min(map(self.members.index, columns))
        earlier_members, later_members = self.members[:first_index], self.members[first_index:]
        unchanged = set(earlier_members)
        basis = tuple(column for column in self.basis if column in unchanged)
        truncated = replace(self, members=earlier_members, basis=basis)
        return truncated.add_columns(column for column in later_members if column not in columns)

    def evaluate_additions(self, groups: Sequence[range]) -> tuple[np.ndarray, np.ndarray]:
        """Return the RSS and the rank after adding each of the column `groups` separately."""
        residuals = self.work[self.rank :]
        # Vectorized over the first column of every group. The loop recomputes the wider groups.
        first_columns = [group[0] for group in groups]
        x, y = residuals[:, first_columns], residuals[:, -1:]
        squared_norms = np.einsum("ij,ij->j", x, x)
        is_independent = squared_norms > self.floors[first_columns] ** 2
        slopes = np.divide(
            y[:, 0] @ x, squared_norms, out=np.zeros(len(groups)), where=is_independent
        )
        new_residuals = y - x * slopes
        rss = np.einsum("ij,ij->j", new_residuals, new_residuals)
        rank = self.rank + is_independent
        for index, group in enumerate(groups):
            if len(group) > 1:
                columns = [*group, -1]
                empty_model = Factorisation(residuals[:, columns], self.floors[columns])
                group_model = empty_model.add_columns(range(len(group)))
                rss[index] = group_model.rss
                rank[index] = self.rank + group_model.rank
        return rss, rank

    def evaluate_removals(self, groups: Sequence[range]) -> tuple[np.ndarray, np.ndarray]:
        """Return the RSS and the rank after dropping each of the column `groups` separately."""
        if self.rank < len(self.members):
            # An aliased column can become estimable after a removal, so each model is refitted.
            rss, rank = np.empty(len(groups)), np.empty(len(groups), int)
            for index, group in enumerate(groups):
                reduced_model = self.drop_columns(group)
                rss[index], rank[index] = reduced_model.rss, reduced_model.rank
            return rss, rank
        # A group's rows of `inverse` span the subspace that is orthogonal to all other members.
        row_of_column = {column: row for row, column in enumerate(self.basis)}
        first_rows = self.inverse[[row_of_column[group[0]] for group in groups]]
        squared_norms = np.einsum("ij,ij->i", first_rows, first_rows)
        rss_increases = (first_rows @ self.effects) ** 2 / squared_norms
        for index, group in enumerate(groups):
            if len(group) > 1:
                group_rows = self.inverse[[row_of_column[column] for column in group]]
                subspace = np.linalg.qr(group_rows.T)[0]
                rss_increases[index] = np.sum((self.effects @ subspace) ** 2)
        return self.rss + rss_increases, self.rank - np.array([len(group) for group in groups], int)


def factorize_frame(frame: ModelFrame, coding: Coding) -> Factorisation:
    """Reduce `frame`, coded by `coding`, to the R factor of [X y], and return its null model."""
    has_intercept = coding.formula.intercept
    r_factor = _compute_r_factor(frame, coding)
    with np.errstate(over="ignore"):
        norms = np.linalg.norm(r_factor, axis=0)
    is_out_of_range = ~np.isfinite(norms) | ((norms < _MIN_COLUMN_NORM) & r_factor.any(axis=0))
    if is_out_of_range.any():
        name = (*coding.names, frame.formula.response.label)[is_out_of_range.argmax()]
        raise ValueError(f"{name!r} is too large or too small to be squared. Change its units.")
    tolerances = np.append(np.full(len(coding.names), _ALIASING_TOLERANCE), _EXACT_FIT_TOLERANCE)
    centered_norms = np.linalg.norm(r_factor[int(has_intercept) :], axis=0)
    floors = np.maximum(tolerances * centered_norms, _ROUNDING_TOLERANCE * norms)
    return _make_null_factorization(r_factor, floors, has_intercept)


def _make_null_factorization(
    work: np.ndarray, floors: np.ndarray, has_intercept: bool
) -> Factorisation:
    """Return the model on `work` whose only member is column 0 if `has_intercept`, else empty."""
    members = (0,) if has_intercept else ()
    return Factorisation(work, floors, members, members)


def _compute_r_factor(frame: ModelFrame, coding: Coding) -> np.ndarray:
    """Return the R factor of [X y] for `frame` and `coding`, accumulated over row blocks."""
    width = len(coding.names) + 1
    r_factor = np.empty((0, width))
    shift = np.zeros(width)
    for block in coding.iterate_blocks(frame.values, frame.row_count, frame.y):
        if coding.formula.intercept and not len(r_factor):
            # Centering by the first block's means avoids cancellation when offsets are large.
            shift[1:] = block[:, 1:].mean(axis=0)
        block -= shift
        r_factor = _update_r_factor(r_factor, block)
    r_factor[0] += r_factor[0, 0] * shift  # The shift changes only the intercept's row.
    return r_factor


def _update_r_factor(r_factor: np.ndarray, block: np.ndarray) -> np.ndarray:
    """Return the R factor of `r_factor` stacked on `block`."""
    row_count = len(r_factor) + len(block)
    width = block.shape[1]
    if row_count > width:
        # Cholesky gives the same R several times faster than Householder, but is less accurate on
        # collinear columns.
        gram = blas.dsyrk(1.0, block, trans=True)
        if len(r_factor):
            gram = blas.dsyrk(1.0, r_factor, 1.0, gram, trans=True, overwrite_c=True)
        cholesky_factor, error_code = lapack.dpotrf(gram)
        if not error_code and gram.diagonal().max() < np.inf:
            inverse = lapack.dtrtri(cholesky_factor / np.sqrt(gram.diagonal()))[0]
            variance_inflation = np.einsum("ij,ij->i", inverse, inverse)
            if variance_inflation.max() < _MAX_CHOLESKY_VARIANCE_INFLATION:
                return cholesky_factor
    stacked = np.concatenate([r_factor, block], out=np.empty((row_count, width), order="F"))
    packed_qr = lapack.dgeqrt(min(_PANEL_WIDTH, row_count, width), stacked, overwrite_a=True)[0]
    return np.triu(packed_qr[:width])


def _triangularize_panel(residuals: np.ndarray, panel: np.ndarray, floors: np.ndarray) -> int:
    """Triangularize the columns `panel` of `residuals` in place, by Householder reflections.

    Stop before the first column that is aliased according to `floors`, and return the number of
    columns processed. The caller has checked that ``panel[0]`` is not aliased.
    """
    packed_qr, tau = lapack.dgeqrf(residuals[:, panel])[:2]
    is_aliased = np.abs(packed_qr.diagonal()[1:]) <= floors[panel[1:]]
    column_count = 1 + int(np.append(is_aliased, True).argmax())
    packed_qr = packed_qr[:, :column_count]
    workspace_size = _PANEL_WIDTH * residuals.shape[1]
    residuals[:] = lapack.dormqr(
        "L", "T", packed_qr, tau[:column_count], residuals, workspace_size
    )[0]
    residuals[:, panel[:column_count]] = np.triu(packed_qr)
    return column_count
