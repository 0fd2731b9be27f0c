"""The detection of gross outliers among residuals."""

import numpy as np

from first_py._model.outlier_rows import find_outlier_rows


def test_only_a_few_dominant_rows_are_outliers():
    y = np.random.default_rng(0).normal(size=(1, 200))
    assert len(find_outlier_rows(y, y)) == 0
    y[0, [3, 9]] = 50, -1e6
    assert sorted(find_outlier_rows(y, y)) == [3, 9]
    y[0, :20] = 50  # So many extreme rows are part of the distribution.
    assert len(find_outlier_rows(y, y)) == 0
