"""A test of pairwise independence between input columns."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import chdtrc

from first_py._inference.design import DesignDiagnostics
from first_py._kernels.histogram import BIN_SUBDIVISIONS
from first_py._model.basis import CUBIC, LINEAR, QUADRATIC, get_basis_dictionary
from first_py._model.binning import LEVEL_BINS
from first_py._model.hyperparameters import AUXILIARY_ALPHA

# The contrasts of an ordered column. An unordered one uses as many of its most frequent levels.
_ORDERED_CONTRASTS = [LINEAR, QUADRATIC, CUBIC]
# The number of tests in the Bonferroni correction of `are_columns_independent`.
_TEST_COUNT = 3
# A contrast with less variance after orthogonalization is linearly dependent on earlier ones.
_MIN_CONTRAST_VARIANCE = 1e-9
# These rows show a correlation of 0.02, and a weaker one changes an importance by under 0.1%.
_MAX_TESTED_ROW_COUNT = 1 << 16


class _PairStatistics(NamedTuple):
    """Chi-square statistics of shape (pairs,).

    Attributes
    ----------
    linear
        From the first contrast of both columns, with 1 degree of freedom.
    joint, joint_dof
        From all contrasts, and its degrees of freedom.
    skews
        A bound on the skewness of a correlation, which is large between two sparse columns.
    """

    linear: NDArray[np.float64]
    joint: NDArray[np.float64]
    joint_dof: NDArray[np.int64]
    skews: NDArray[np.float64]


def are_columns_independent(
    design: DesignDiagnostics, columns: Sequence[int], other_columns: Sequence[int]
) -> bool:
    """Test whether `columns` are independent of each other and of `other_columns`.

    Three tests divide `AUXILIARY_ALPHA`: of the largest linear correlation, of the sum of squared
    linear correlations, and of the pair with the strongest dependence up to cubic contrasts.
    """
    if len(other_columns) < 2 or not len(columns):
        return True
    all_columns = np.array(list(dict.fromkeys([*columns, *other_columns])))
    pair_count = sum(range(len(all_columns) - len(columns), len(all_columns)))
    level, linear_sum, min_joint_p_value = AUXILIARY_ALPHA / _TEST_COUNT, 0.0, 1.0
    for linear, joint, dof, skews in _generate_pair_statistics(design, all_columns, len(columns)):
        if chdtrc(1, _convert_to_deviances(linear, skews).max()) * pair_count < level:
            break
        linear_sum += linear.sum()
        joint = _convert_to_deviances(joint, skews)
        min_joint_p_value = min(min_joint_p_value, chdtrc(dof, joint).min())
    else:
        # Lattices and digital nets have nonlinear patterns, though they sample independent inputs.
        if chdtrc(pair_count, linear_sum) >= level and (
            min_joint_p_value * pair_count >= level or design.is_space_filling(all_columns)
        ):
            return True
    # Rows derived from one base point or curve are correlated, which invalidates the tests.
    return design.is_one_at_a_time or design.is_fourier


def _generate_pair_statistics(
    design: DesignDiagnostics, columns: NDArray[np.int64], tested_count: int
) -> Iterator[_PairStatistics]:
    """Yield statistics for each of the first `tested_count` `columns` with every later column.

    If the later column is unordered, the joint statistic uses all its levels.
    """
    bins, is_shuffled = design.dataset.bins, design.dataset.table.rows.groups is None
    weights = design.weights[: _MAX_TESTED_ROW_COUNT if is_shuffled else None]
    weights = weights / weights.sum()
    row_count = design.effective_row_count * len(weights) / bins.row_count
    is_ordered = bins.is_ordered[columns]
    probabilities = bins.sum_by_bin(columns, weights).astype(np.float64)
    probabilities /= probabilities.sum(axis=1, keepdims=True)  # The sums were in single precision.
    contrasts = _build_orthonormal_contrasts(probabilities, is_ordered)
    contrast_counts = np.count_nonzero(contrasts.any(axis=2), axis=1)
    column_dof = np.where(is_ordered, contrast_counts, bins.occupied_bin_counts[columns] - 1)

    kurtoses = np.vecdot(np.square(contrasts**2), probabilities[:, None]).max(axis=1)
    excess_kurtoses = (kurtoses - 3).clip(0)

    for index in range(min(tested_count, len(columns) - 1)):
        later, contrast_count = slice(index + 1, None), max(contrast_counts[index], 1)
        bin_of_row = bins.binned_values[columns[index], : len(weights)] // BIN_SUBDIVISIONS
        row_contrasts = contrasts[index, :contrast_count].take(bin_of_row, axis=1) * weights
        # Shape (contrasts, later columns, bins).
        bin_sums = np.array(
            [bins.sum_by_bin(columns[later], contrast) for contrast in row_contrasts], np.float64
        )
        squared_correlations = (contrasts[later] @ bin_sums.transpose(1, 2, 0)) ** 2
        between_levels = np.sum(bin_sums**2 / np.maximum(probabilities[later], 1e-30), axis=(0, 2))
        between_contrasts = squared_correlations.sum(axis=(1, 2))
        skews = np.sqrt(excess_kurtoses[index] * excess_kurtoses[later] / row_count)
        yield _PairStatistics(
            squared_correlations[:, 0, 0] * row_count,
            np.where(is_ordered[later], between_contrasts, between_levels) * row_count,
            contrast_count * column_dof[later].clip(1),
            skews,
        )


def _convert_to_deviances(chi_squares: NDArray, skews: NDArray) -> NDArray[np.float64]:
    """Allow for the Poisson tail of `chi_squares` that rest on a few rows (Bennett, 1962)."""
    excess = skews * np.sqrt(chi_squares) + 1e-6
    return chi_squares * 2 * ((1 + excess) * np.log1p(excess) - excess) / excess**2


def _build_orthonormal_contrasts(
    probabilities: NDArray, is_ordered: NDArray
) -> NDArray[np.float64]:
    """Return contrasts of shape (columns, 3, bins), orthonormal under each row of `probabilities`.

    A contrast is 0 if its column has too few distinct values.
    """
    dictionary, contrast_count = get_basis_dictionary(), len(_ORDERED_CONTRASTS)
    polynomials = dictionary.midpoint_values[_ORDERED_CONTRASTS]
    indicators = dictionary.midpoint_values[dictionary.ordered_count + LEVEL_BINS[:contrast_count]]
    contrasts = np.where(is_ordered[:, None, None], polynomials, indicators)
    contrasts = contrasts - np.einsum("csb,cb->cs", contrasts, probabilities)[:, :, None]
    for index in range(contrast_count):  # Gram-Schmidt, in place
        contrast = contrasts[:, index]
        for earlier in contrasts[:, :index].transpose(1, 0, 2):
            contrast -= np.sum(contrast * earlier * probabilities, axis=1, keepdims=True) * earlier
        variances = np.sum(contrast**2 * probabilities, axis=1, keepdims=True)
        contrast *= (variances > _MIN_CONTRAST_VARIANCE) / np.sqrt(variances + 1e-300)
    return contrasts
