"""`stability`: selection frequencies over subsamples."""

import numpy as np
import pytest

from first_py import datasets, stability
from first_py._api import stability as stability_module
from first_py._data import take_rows

METHODS = ["published", "calibrated"]


def test_frequencies_separate_strong_weak_and_inert_factors_in_any_row_order():
    rng = np.random.default_rng(0)
    X = rng.random((600, 5))
    y = 4 * X[:, 0] + 0.75 * X[:, 1] + rng.normal(size=600)
    result = stability(X, y, n_subsamples=30, include=[4])
    assert result.frequency[[0, 4]].tolist() == [1, 1]
    assert 0.1 < result.frequency[1] < 0.9
    assert result.frequency[2:4].max() < 0.1
    assert stability(X[::-1], y[::-1], n_subsamples=30, include=[4]) == result


@pytest.mark.parametrize("method", METHODS)
def test_subsamples_are_distinct_and_do_not_split_groups(method, monkeypatch):
    subsample_targets = []

    def record_subsample(table, indices):
        subsample = take_rows(table, indices)
        subsample_targets.append(subsample.target.values[:, 0])
        return subsample

    monkeypatch.setattr(stability_module, "take_rows", record_subsample)
    rng = np.random.default_rng(0)
    groups = rng.permutation(np.repeat(np.arange(20), 7))
    X, y = rng.random((140, 2)), rng.normal(size=20)[groups]  # y identifies the group.
    stability(X, y, groups=groups, n_subsamples=5, fraction=0.6, method=method, n_jobs=1)
    group_sizes = [np.unique_counts(target).counts.tolist() for target in subsample_targets]
    assert group_sizes == [[7] * 12] * 5
    assert len(set(map(frozenset, subsample_targets))) == 5


@pytest.mark.parametrize("method", METHODS)
def test_jitter_masks_high_frequency_effect_but_not_linear_effect(method):
    rng = np.random.default_rng(0)
    X = rng.random((1200, 2))
    X[::20, 0] = np.nan
    y = 4 * np.nan_to_num(X[:, 0]) + np.sin(40 * X[:, 1]) + 0.1 * rng.normal(size=1200)
    baseline = stability(X, y, method=method, n_subsamples=12, jitter=0)
    jittered = stability(X, y, method=method, n_subsamples=12, jitter=0.3)
    assert baseline.frequency.tolist() == [1, 1]
    assert jittered.frequency[0] == 1
    assert jittered.frequency[1] < 0.8


@pytest.mark.parametrize(
    ("option", "value"),
    [("n_subsamples", 0), ("fraction", 1), ("fraction", 0.01), ("jitter", -0.1)],
)
def test_invalid_option_raises_error_that_names_it(option, value):
    data = datasets.ishigami(100)
    with pytest.raises(ValueError, match=option):
        stability(data.X, data.y, **{option: value})
