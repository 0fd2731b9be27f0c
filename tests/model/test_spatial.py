"""The spatial filter's kernel, against dense linear algebra."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist

from first_py._kernels.vecchia import BATCH_SIZE, compute_vecchia_coefficients

COVARIANCES = {
    0.5: lambda d: np.exp(-d),
    2.5: lambda d: (1 + 5**0.5 * d + 5 * d**2 / 3) * np.exp(-(5**0.5) * d),
    np.inf: lambda d: np.exp(-(d**2) / 2),
}


@pytest.mark.parametrize("dimension_count", [2, 3])
@pytest.mark.parametrize("noise_ratio", [2e-5, 1.0])
@pytest.mark.parametrize("smoothness", COVARIANCES)
def test_coefficients_standardize_the_prediction_error(smoothness, noise_ratio, dimension_count):
    rng, size = np.random.default_rng(0), 21
    points = rng.random((100, dimension_count))
    members = np.array([rng.permutation(100)[:size] for _ in range(BATCH_SIZE + 5)])
    members[:size][np.triu_indices(size, 1)] = -1
    actual = np.empty(members.shape)
    scratch = np.empty((size, 3, BATCH_SIZE)), np.empty((size + 1, size, BATCH_SIZE))
    compute_vecchia_coefficients(points, members, 0.7, smoothness, noise_ratio, *scratch, actual)
    for row, coefficients in zip(members, actual, strict=True):
        present = points[row[row >= 0]]
        covariance = COVARIANCES[smoothness](cdist(present, present) / 0.7)
        precision = np.linalg.inv(covariance + noise_ratio * np.eye(len(present)))[0]
        expected = np.pad(precision / precision[0] ** 0.5, (0, size - len(present)))
        assert_allclose(coefficients, expected, atol=1e-5 * expected[0])
