"""`Options`: its fields, defaults and documentation, and the validation of all options."""

import dataclasses
import inspect
import re

import numpy as np
import pytest

from first_py import Options, first
from tests.support.public_functions import (
    make_integer_data,
    parametrize_functions,
    raise_on_warnings,
    run_stability,
)

pytestmark = raise_on_warnings

RELEASED_DEFAULTS = {
    "method": "calibrated",
    "n_knn": None,
    "n_mc": None,
    "twin_mc": False,
    "rescale": True,
    "categorical": None,
    "factor_groups": None,
    "groups": None,
    "time": "auto",
    "sample_weight": None,
    "task": "auto",
    "output_weights": "equal",
    "drop_missing_y": False,
    "n_jobs": -1,
    "backend": "auto",
    "random_state": 0,
    "verbose": False,
    "progress": True,
}


def test_options_has_the_released_defaults():
    assert dataclasses.asdict(Options()) == RELEASED_DEFAULTS | dict.fromkeys(
        ["weight_type", "coordinates", "event"]
    )


def test_options_is_frozen():
    options = Options()
    for name in RELEASED_DEFAULTS:
        with pytest.raises(dataclasses.FrozenInstanceError):
            setattr(options, name, None)


def test_options_is_keyword_only():
    with pytest.raises(TypeError, match="positional"):
        Options("published")


def test_replace_copies_and_validates_options():
    assert dataclasses.replace(Options(n_knn=4), n_mc=20) == Options(n_knn=4, n_mc=20)
    with pytest.raises(ValueError, match="n_knn"):
        dataclasses.replace(Options(), n_knn=1)


def test_docstring_describes_every_option():
    # A NumPy-style entry is "name : type", followed by an indented description.
    documented = re.findall(r"^(\w+) : .+\n {4}\S", inspect.getdoc(Options), re.MULTILINE)
    assert sorted(documented) == sorted(field.name for field in dataclasses.fields(Options))


@parametrize_functions
def test_unknown_option_is_rejected_by_name(function):
    with pytest.raises(TypeError, match="'n_neighbors'"):
        function(*make_integer_data(), n_neighbors=3)


def test_unknown_option_error_lists_the_valid_options():
    with pytest.raises(TypeError) as error_info:
        first(*make_integer_data(), n_neighbors=3)
    assert set(RELEASED_DEFAULTS) <= set(re.findall(r"\w+", str(error_info.value)))


@parametrize_functions
@pytest.mark.parametrize(
    ("name", "value", "error_type"),
    [
        ("method", "exact", ValueError),
        ("n_knn", 1, ValueError),
        ("n_knn", 2.5, TypeError),
        ("n_knn", True, TypeError),
        ("n_mc", 9, ValueError),
        ("n_mc", "100", TypeError),
        ("twin_mc", "False", TypeError),
        ("rescale", None, TypeError),
        ("task", "ranking", ValueError),
        ("output_weights", "uniform", ValueError),
        ("drop_missing_y", "yes", TypeError),
        ("n_jobs", 0, ValueError),
        ("n_jobs", 1.5, TypeError),
        ("backend", "gpu", ValueError),
        ("backend", 2, TypeError),
        ("random_state", -1, ValueError),
        ("random_state", 0.5, TypeError),
        ("verbose", "no", TypeError),
        ("progress", None, TypeError),
    ],
)
def test_invalid_shared_option_is_rejected_by_name(function, name, value, error_type):
    with pytest.raises(error_type, match=f"^{name} "):
        function(*make_integer_data(), **{name: value})


@pytest.mark.parametrize("method", ["calibrated", "published"])
@pytest.mark.parametrize(
    ("options", "error_type", "message"),
    [
        ({"goal": "all"}, ValueError, "goal must be 'needed' or 'predict' or 'relevant'"),
        ({"importance": "gain"}, ValueError, "importance must be 'total' or 'shapley'"),
        ({"n_forward": 0}, ValueError, "n_forward must be at least 1"),
        ({"alpha": 1}, ValueError, "alpha must be between 0 and 1"),
        ({"alpha": "0.05"}, TypeError, "alpha must be a number"),
        ({"include": 4}, ValueError, "include has position 4"),
        ({"include": [0, 1], "max_factors": 1}, ValueError, "max_factors must be at least 2"),
    ],
)
def test_invalid_search_option_is_rejected_by_name(method, options, error_type, message):
    with pytest.raises(error_type, match=message):
        first(*make_integer_data(), method=method, **options)


@parametrize_functions
def test_n_mc_error_states_the_minimum(function):
    with pytest.raises(ValueError, match="n_mc must be at least 10"):
        function(*make_integer_data(), n_mc=1)


@pytest.mark.parametrize("name", ["time", "sample_weight"])
def test_published_method_rejects_time_and_sample_weight(name):
    X, y = make_integer_data()
    with pytest.raises(ValueError, match=f"published method.*Remove {name}"):
        first(X, y, method="published", **{name: np.arange(len(y))})


@parametrize_functions
def test_numpy_integers_are_accepted_and_zero_is_a_seed(function):
    X, y = make_integer_data()
    options = {"n_knn": 4, "n_mc": 50, "n_jobs": 1, "random_state": 0}
    result = function(X, y, **options)
    assert result == function(X, y, **{name: np.int64(value) for name, value in options.items()})
    if function is not run_stability:  # Its frequencies are too coarse to reflect the seed.
        assert result != function(X, y, **options | {"random_state": 1})
