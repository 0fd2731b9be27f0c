"""The published method against stored outputs of the authors' packages, R's first and pyfirst."""

import json
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest
from numpy.testing import assert_allclose

from first_py import datasets, first, rank_factors, shapley_effects, total_sobol
from workloads.scenarios import BASIC_SCENARIOS

REFERENCE_PATH = Path(__file__).parents[1] / "support" / "first_r.json"
REFERENCE_OUTPUTS = json.loads(REFERENCE_PATH.read_text())["cases"]
TOLERANCE = 1e-4


class ReferenceCase(NamedTuple):
    """A data set and its stored outputs. The index functions were run on `leading_X`."""

    X: np.ndarray
    leading_X: np.ndarray
    y: np.ndarray
    expected: dict


@pytest.fixture(params=REFERENCE_OUTPUTS, ids=lambda outputs: outputs["scenario"])
def case(request):
    expected = request.param
    X, y, _ = BASIC_SCENARIOS[expected["scenario"]](np.random.default_rng(2))
    assert y.sum() == pytest.approx(expected["y_sum"]), "The scenario's data has changed."
    return ReferenceCase(X, X[:, : expected["leading_columns"]], y, expected)


def test_first_matches_r(case):
    result = first(case.X, case.y, method="published")
    assert_allclose(result.importance, case.expected["first"], atol=TOLERANCE)
    assert result.support.tolist() == [value > 0 for value in case.expected["first"]]


def test_first_with_non_default_options_matches_r(case):
    result = first(case.X, case.y, method="published", n_knn=4, rescale=False, n_forward=1)
    expected = case.expected["first_knn4_unscaled_one_forward"]
    assert_allclose(result.importance, expected, atol=TOLERANCE)


@pytest.mark.parametrize(("noise", "key"), [(True, "total_noisy"), (False, "total_noiseless")])
def test_total_sobol_matches_r(case, noise, key):
    result = total_sobol(case.leading_X, case.y, method="published", noise=noise)
    assert_allclose(result.values, case.expected[key], atol=TOLERANCE)


def test_shapley_effects_match_pyfirst(case):
    result = shapley_effects(case.leading_X, case.y, method="published")
    assert_allclose(result.values, case.expected["shapley_noisy"], atol=TOLERANCE)


def test_rank_factors_matches_r(case):
    result = rank_factors(case.leading_X, case.y, method="published", noise=False)
    assert result.order.tolist() == case.expected["rank_noiseless_order"]
    expected = case.expected["rank_noiseless_explained"]
    assert_allclose(result.explained_variance, expected, atol=TOLERANCE)


@pytest.mark.parametrize("method", ["published", "calibrated"])
def test_rank_factors_subtracts_noise_variance_once(method):
    data = datasets.ishigami(10_000)
    result = rank_factors(data.X, data.y, method=method)
    assert_allclose(result.explained_variance, [0.44, 0.76, 1], atol=0.03)
