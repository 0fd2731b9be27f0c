"""A ridge regression on the main effects of all columns, with one prior variance.

Many weak or collinear columns, such as words or wavelengths, can predict better together than
any sparse model does. Its marginal likelihood shows when that is so.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from first_py._prediction.blocks import Block
from first_py._prediction.forward_path import PathProblem
from first_py._prediction.hyperparameters import MAX_DENSE_RANK

# The prior variances of the whole signal over the noise variance.
_SIGNAL_TO_NOISE_RATIOS = 4.0 ** np.arange(-3, 6)
# Components with less than this fraction of the largest variance are single-precision rounding.
_MIN_EIGENVALUE_FRACTION = 1e-7


class DenseRidge(NamedTuple):
    """The ridge regression, on the principal components of the terms of `blocks`.

    Attributes
    ----------
    blocks
        One for each column.
    axes
        Shape (components, terms), with orthonormal rows.
    prior_variance, log_evidence
        As in `Path`.
    effect_sizes
        For each block, the sum of squares of its part of the fit.
    """

    blocks: list[Block]
    axes: NDArray[np.float32]
    prior_variance: float
    log_evidence: float
    effect_sizes: NDArray[np.float64]


def fit_dense_ridge(problem: PathProblem, columns: NDArray[np.intp]) -> DenseRidge:
    """Fit the coarse blocks of `columns` to the target of `problem`."""
    blocks = problem.library.build_coarse_blocks(columns.tolist())
    values = problem.evaluate(blocks)
    axes = _compute_principal_axes(values)
    workspace = problem.create_workspace(len(axes))
    score = workspace.try_block(axes @ values, -np.inf, _SIGNAL_TO_NOISE_RATIOS / len(values))
    coefficients = axes.T @ workspace.compute_coefficients()[1:].astype(np.float32)
    starts = np.cumsum([0, *(len(block.terms) for block in blocks)])
    parts = (coefficients[a:b].T @ values[a:b] for a, b in pairwise(starts.tolist()))
    effect_sizes = np.array([np.vdot(part, part) for part in parts], float)
    return DenseRidge(blocks, axes, score.prior_variance, score.log_bayes_factor, effect_sizes)


def _compute_principal_axes(values: NDArray[np.float32]) -> NDArray[np.float32]:
    """Return orthonormal axes that span the terms of `values`, or up to `MAX_DENSE_RANK` rows."""
    if len(values) <= min(values.shape[1], MAX_DENSE_RANK):
        return np.eye(len(values), dtype=np.float32)
    sample = values[:, :: -(-values.shape[1] // MAX_DENSE_RANK)].astype(np.float64)
    eigenvalues, eigenvectors = np.linalg.eigh(sample.T @ sample)
    is_kept = eigenvalues > _MIN_EIGENVALUE_FRACTION * eigenvalues[-1]
    return (sample @ eigenvectors[:, is_kept] / np.sqrt(eigenvalues[is_kept])).T.astype(np.float32)
