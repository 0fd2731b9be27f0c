"""The constraints `include` and `max_factors`, under both methods."""

import pytest

from tests.support.public_functions import (
    make_integer_data,
    raise_on_warnings,
    run_stability,
    select_names,
)

pytestmark = [raise_on_warnings, pytest.mark.parametrize("method", ["calibrated", "published"])]

X, Y = make_integer_data()
X = X.assign(constant=1)


def test_include_forces_null_and_constant_factors(method):
    assert select_names(X, Y, method=method, include=["x2", 4]) >= {"x0", "x1", "x2", "constant"}


def test_max_factors_keeps_the_strongest_factor(method):
    assert select_names(X, Y, method=method, max_factors=1) == {"x0"}


def test_included_factors_count_toward_max_factors(method):
    assert select_names(X, Y, method=method, include=3, max_factors=1) == {"x3"}
    assert select_names(X, Y, method=method, include="constant", max_factors=2) == {
        "x0",
        "constant",
    }


def test_included_factor_is_in_every_stability_subsample(method):
    assert run_stability(X, Y, method=method, include="x3").frequency[3] == 1
