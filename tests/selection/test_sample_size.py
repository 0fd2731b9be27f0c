"""The default method enlarges its sample of a large table until it can detect weak factors."""

import numpy as np
import pytest

from first_py import Options, datasets, first, stability
from first_py._api.common import run_calibrated_search
from first_py._data.loading import SampleLoader
from tests.support import large_table

LOW_SNR_TARGET = large_table.X[:, 0] + 0.04 * large_table.X[:, 2] + large_table.NOISE


def test_sample_detects_a_factor_with_importance_of_0_002():
    data = datasets.friedman(200_000, 10)
    slope = np.sqrt(12 * 0.002 * data.y.var())
    result = first(data.X, data.y + slope * data.X[:, 7])
    assert np.flatnonzero(result.support).tolist() == [0, 1, 2, 3, 4, 7]
    assert result.importance[7] == pytest.approx(0.002, rel=0.3)
    assert result.n_rows_searched < result.n_rows / 4


def test_rare_class_is_searched_on_all_rows():
    rng = np.random.default_rng(0)
    X = rng.random((150_000, 6))
    y = rng.random(len(X)) < 0.004 * X[:, 1] * X[:, 4]  # one row in a thousand
    result = first(X, y)
    assert sorted(result.selected) == ["x1", "x4"]
    assert result.n_rows_searched == len(X)


def test_noisy_rows_that_cannot_be_streamed_are_all_loaded():
    X = large_table.X
    options = Options(groups=np.arange(len(X)) // 2)
    initial_table = SampleLoader(X, LOW_SNR_TARGET, options, options.create_rng()).load_sample()
    assert initial_table.row_count < len(X) / 2
    run = run_calibrated_search(X, LOW_SNR_TARGET, options)
    assert run.fit.selected == (0, 2)
    searched_indices = run.fit.model.dataset.table.rows.source_indices
    searched_values = run.source.get_raw_values(0, searched_indices)
    np.testing.assert_array_equal(np.sort(searched_values), np.sort(X[:, 0]))


def test_stability_uses_enough_rows_at_low_signal_to_noise_ratio():
    result = stability(large_table.X, LOW_SNR_TARGET, n_subsamples=2, fraction=0.9)
    assert result.frequency.tolist() == [1, 0, 1, 0]
