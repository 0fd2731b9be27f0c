"""`Selection.equivalent_factors`."""

import numpy as np
import pandas as pd
import pytest

from first_py import first


def draw_with_proxy(seed, proxy_noise, row_count=600):
    """x3 is x0 with `proxy_noise`, and y depends on x0 and x1."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(row_count, 8))
    X[:, 3] = X[:, 0] + proxy_noise * rng.normal(size=row_count)
    return X, np.sin(X[:, 0]) + X[:, 0] * X[:, 1] + rng.normal(size=row_count)


def test_near_copy_is_equivalent_whichever_is_selected():
    for seed in range(10):
        result = first(*draw_with_proxy(seed, proxy_noise=0.01))
        sets = [{name, *others} for name, others in result.equivalent_factors.items()]
        assert sorted(map(sorted, sets)) == [["x0", "x3"], ["x1"]]


def test_correlated_column_that_fits_worse_is_not_equivalent():
    for seed in range(10):
        result = first(*draw_with_proxy(seed, proxy_noise=0.6))
        assert result.equivalent_factors == {"x0": (), "x1": ()}


@pytest.mark.parametrize("transform", [np.exp, np.negative])
def test_monotone_copy_is_equivalent_at_any_noise_level(transform):
    X = np.random.default_rng(0).normal(size=(5000, 3))
    X[:, 2] = transform(X[:, 0])
    result = first(X, np.exp(X[:, 0]) + (X[:, 0] > 0.5) + X[:, 1])
    sets = [{name, *others} for name, others in result.equivalent_factors.items()]
    assert sorted(map(sorted, sets)) == [["x0", "x2"], ["x1"]]


def test_label_and_its_numeric_code_are_equivalent_and_printed():
    rng = np.random.default_rng(1)
    codes = rng.integers(5, size=800)
    X = pd.DataFrame({"code": codes, "label": np.array(list("cbead"))[codes], "z": rng.random(800)})
    result = first(X, np.array([0, 3, 1, 5, 2])[codes] + rng.normal(size=800))
    [(name, [other])] = result.equivalent_factors.items()
    assert {name, other} == {"code", "label"}
    assert any(name in line and other in line for line in str(result).splitlines())


def test_copy_with_missing_values_is_equivalent_to_labels():
    rng = np.random.default_rng(0)
    codes = rng.choice([0.0, 1.0, np.nan], 600, p=[0.3, 0.4, 0.3])
    labels = pd.Series(codes).map({0: "no", 1: "yes"})
    X = pd.DataFrame({"label": labels, "code": codes, "other": rng.normal(size=600)})
    result = first(X, (codes == 1) + 0.5 * rng.normal(size=600))
    ((name, others),) = result.equivalent_factors.items()
    assert {name, *others} == {"label", "code"}


def draw_with_total(seed, total_noise):
    """x5 is the sum of x0 to x3 with `total_noise`, and y has a curve in each of those."""
    rng = np.random.default_rng(seed)
    X = rng.uniform(-1, 1, (800, 6))
    X[:, 5] = X[:, :4].sum(axis=1) + total_noise * rng.normal(size=800)
    return X, np.square(X[:, :4]).sum(axis=1) + X[:, 0] + 0.3 * rng.normal(size=800)


@pytest.mark.parametrize(("total_noise", "expected"), [(0, ("x5",)), (0.3, ())])
def test_total_is_equivalent_to_each_part_only_if_it_is_exact(total_noise, expected):
    result = first(*draw_with_total(0, total_noise))
    assert result.equivalent_factors == dict.fromkeys(["x0", "x1", "x2", "x3"], expected)


def test_shared_outliers_make_no_equivalent():
    X, y = draw_with_total(0, total_noise=0.3)
    X[:40, [1, 4]] = 99999
    assert first(X, y).equivalent_factors == dict.fromkeys(["x0", "x1", "x2", "x3"], ())
