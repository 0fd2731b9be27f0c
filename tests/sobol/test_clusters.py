"""`Selection.clusters`, `first_order`, and the status of each factor."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from first_py import datasets, first


def test_first_order_matches_the_analytic_indices():
    data = datasets.ishigami(4000, 6)
    result = first(data.X, data.y)
    assert_allclose(result.first_order, data.first_order, atol=0.04)
    assert result.clusters == ()
    assert "shared" not in repr(result)


def test_first_order_covers_unselected_factors_of_every_type(rng):
    signal = rng.normal(size=6000)
    proxy = 0.8 * signal + 0.6 * rng.normal(size=6000)
    X = pd.DataFrame(
        {
            "signal": signal,
            "proxy": np.exp(proxy),
            "levels": pd.qcut(proxy, 600, labels=False),
            "incomplete": np.where(signal > 0, np.nan, rng.random(6000)),
            "noise": rng.random(6000),
            "noise_levels": rng.integers(100, size=6000),
        }
    )
    frame = first(
        X, signal + 0.5 * rng.normal(size=6000), categorical=["levels", "noise_levels"]
    ).to_frame()
    assert_allclose(frame["first_order"], [1, 0.64, 0.64, 2 / np.pi, 0, 0], atol=0.04)
    assert frame["status"].tolist() == [
        "selected",
        *["redundant"] * 3,
        *["not shown to matter"] * 2,
    ]


def test_first_order_uses_weights_and_whole_factor_groups(rng):
    X = rng.random((6000, 3))
    y = X.sum(axis=1) + 0.1 * rng.normal(size=6000)
    weights = np.where(X[:, 0] < 0.5, 1, 1e-6)  # x0 then has a quarter of its variance.
    result = first(X, y, sample_weight=weights, factor_groups={"pair": [1, 2]})
    assert_allclose(result.to_frame()["first_order"][["x0", "pair"]], [1 / 9, 8 / 9], atol=0.04)


@pytest.mark.parametrize("copy_count", [2, 5])
@pytest.mark.parametrize("acts_in_product", [False, True])
def test_noisy_copies_form_one_cluster(copy_count, acts_in_product, rng):
    driver, other, independent = rng.normal(size=(3, 5000))
    copies = driver[:, None] + 0.2 * rng.normal(size=(5000, copy_count))
    y = 2 * driver * (np.sign(other) if acts_in_product else 1) + independent
    names = [f"x{index}" for index in range(copy_count)]
    X = np.column_stack([copies, other, independent])
    result = first(X, y + 0.1 * rng.normal(size=5000), include=names)
    (cluster,) = result.clusters
    assert sorted(cluster.factors) == names
    assert cluster.importance == pytest.approx(0.8, abs=0.04)
    assert 0 < cluster.std_error < 0.04
    frame = result.to_frame()
    assert frame["cluster_importance"].dropna().index.tolist() == names
    assert (frame["low"] <= frame["importance"]).all()


def test_correlated_factors_that_cancel_are_no_cluster(rng):
    X = rng.normal(size=(3000, 1)) + 0.3 * rng.normal(size=(3000, 2))
    result = first(X, X[:, 0] - X[:, 1] + 0.1 * rng.normal(size=3000))
    assert len(result.selected) == 2
    assert result.clusters == ()


def test_exact_copy_is_equivalent(rng):
    X = rng.normal(size=(500, 2))[:, [0, 1, 1]]
    frame = first(X, X[:, 0] + X[:, 1] + rng.normal(size=500)).to_frame()
    assert sorted(frame["status"]) == ["equivalent", "selected", "selected"]
    assert frame["first_order"]["x1"] == frame["first_order"]["x2"]
