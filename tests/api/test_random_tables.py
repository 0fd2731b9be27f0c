"""Property test: any table and options give a valid result or an explanatory error."""

import copy
import pickle
import re
import warnings

import numpy as np
import pandas as pd
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from first_py import Ranking, Selection, Substitutes, first
from tests.support.public_functions import (
    INDEX_FUNCTIONS,
    PUBLIC_FUNCTIONS,
    get_estimates,
    parametrize_functions,
    raise_on_warnings,
    run_stability,
)

pytestmark = raise_on_warnings

COLUMN_GENERATORS = {
    "normal": lambda rng, size: rng.normal(size=size),
    "heavy_tailed": lambda rng, size: (
        rng.standard_cauchy(size) ** 3 * 10.0 ** rng.integers(-30, 30)
    ),
    "digit": lambda rng, size: rng.integers(rng.integers(2, 10), size=size),
    "row_index": lambda rng, size: np.arange(size),
    "single_nonzero": lambda rng, size: (np.arange(size) == rng.integers(size)) * 1.0,
    "constant": lambda rng, size: np.full(size, 0.1),
    "boolean": lambda rng, size: rng.random(size) < 0.5,
    "string": lambda rng, size: rng.choice(list("abcd"), size),
    "high_cardinality": lambda rng, size: [f"n{i}" for i in rng.integers(2 * size, size=size)],
    "ordered_category": lambda rng, size: pd.Categorical(
        rng.choice(list("abc"), size), list("cdba"), ordered=True
    ),
    "timestamp": lambda rng, size: (
        pd.Timestamp("2020", tz="UTC") + pd.to_timedelta(rng.integers(50, size=size), unit="D")
    ),
}
FUNCTION_SPECIFIC_OPTIONS = {
    first: [{}, {"importance": "shapley"}, {"include": 0}, {"max_factors": 1}],
    run_stability: [{}, {"jitter": 0.1}, {"fraction": 0.9, "include": 0}],
    **{function: [{}, {"noise": False}] for function in INDEX_FUNCTIONS},
}
EXPECTED_ERROR_PATTERN = (
    r"At least \d+ (rows|groups)|y (is constant|has \d+ classes|holds \d+ unordered)"
    r"|of y (is constant|has \d+ classes|holds more than two)|Lower n_knn|Raise fraction"
    r"|With rescale=False, column"
)
EXPECTED_WARNING_PATTERN = ".*(of the variance of|looks like an identifier|is a copy of y)"


@st.composite
def generate_arguments(draw):
    """Draw X, y and the shared options. A repeated choice is drawn more often."""
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    row_count = draw(st.sampled_from([30, 12, 70, 8, 6, 5, 4, 3, 2, 150]))
    kind_strategy = st.sampled_from(list(COLUMN_GENERATORS))

    def draw_column(kind, missing_rates):
        column = pd.Series(COLUMN_GENERATORS[kind](rng, row_count))
        return column.mask(rng.random(row_count) < draw(st.sampled_from(missing_rates)))

    kinds = draw(st.lists(kind_strategy, min_size=1, max_size=6))
    X = pd.DataFrame(
        {f"{kind}{i}": draw_column(kind, [0, 0, 0, 0.2, 0.9, 1]) for i, kind in enumerate(kinds)}
    )
    signal = X.iloc[:, :2].apply(lambda column: pd.factorize(column, sort=True)[0]).sum(axis=1)
    targets = [
        signal + rng.normal(size=row_count),
        signal,
        signal > signal.median(),
        pd.DataFrame({"u": signal, "v": rng.normal(size=row_count)}),
        draw_column(draw(kind_strategy), [0, 0, 0.2]),
    ]
    y = draw(st.sampled_from(targets))
    copy_count = draw(st.sampled_from([1, 1, 1, 3]))
    row_indices = np.tile(np.arange(row_count), copy_count)
    X, y = X.iloc[row_indices].reset_index(drop=True), y.iloc[row_indices].reset_index(drop=True)
    choices = {
        "method": ["calibrated", "published"],
        "groups": [None, None, rng.integers(draw(st.integers(2, 20)), size=len(X))],
        "n_knn": [None, None, None, 2, 5],
        "n_mc": [None, None, None, 10, 11, 20],
        "twin_mc": [False, True],
        "rescale": [True, True, False],
        "categorical": [None, None, 0],
        "factor_groups": [None, None, {"group": [0, len(kinds) - 1]}],
        "task": ["auto", "auto", "auto", "regression", "classification"],
    }
    options = {name: draw(st.sampled_from(values)) for name, values in choices.items()}
    return X, y, options | {"drop_missing_y": True}


def assert_valid_result(result):
    """Assert that the numbers in `result` are finite and within their ranges."""
    for record in [result, *getattr(result, "entries", ()), *getattr(result, "steps", ())]:
        for name, value in vars(record).items():
            if isinstance(value, float | np.ndarray):
                assert np.isfinite(value).all(), name
    estimates = get_estimates(result)
    if isinstance(result, Ranking):
        assert sorted(result.order) == list(range(len(result.names)))
    elif isinstance(result, Substitutes):
        assert ((estimates >= 0) & (estimates <= 1)).all()
    else:
        assert len(estimates) == len(result.names)
        # Shapley effects sum to 1, so negative estimates are not clipped.
        is_shapley = getattr(result, "kind", "") == "shapley"
        may_be_shapley = isinstance(result, Selection) and result.method == "published"
        assert is_shapley or may_be_shapley or (estimates >= 0).all()
    if isinstance(result, Selection):
        assert not result.importance[~result.support].any()
        assert 0 <= result.explained_variance <= 1
        for effect in pickle.loads(pickle.dumps(result)).effects.values():  # fits everything
            assert np.isfinite([effect.mean, effect.std_error]).all()
    assert repr(result)  # Formatting must not raise.


@settings(
    max_examples=60, derandomize=True, deadline=None, suppress_health_check=[HealthCheck.too_slow]
)
@given(generate_arguments(), st.integers(0, 11))
def test_random_table_gives_valid_result_or_expected_error(arguments, variant_index):
    X, y, options = arguments
    original_X, original_y = copy.deepcopy((X, y))
    for function in PUBLIC_FUNCTIONS:
        variants = FUNCTION_SPECIFIC_OPTIONS.get(function, [{}])
        with warnings.catch_warnings(action="error"):
            warnings.filterwarnings("ignore", EXPECTED_WARNING_PATTERN)
            try:
                result = function(X, y, **options, **variants[variant_index % len(variants)])
            except ValueError as error:
                if not re.search(EXPECTED_ERROR_PATTERN, str(error)):
                    raise
            else:
                assert_valid_result(result)
    assert X.equals(original_X)
    assert y.equals(original_y)


@parametrize_functions
def test_minimum_n_mc_gives_valid_result_when_most_targets_equal_the_mean(function):
    X = np.sqrt(np.arange(30.0)).reshape(-1, 1)
    y = np.repeat([0, 1, 2], [5, 20, 5])
    for seed in range(6):
        assert_valid_result(function(X, y, n_mc=10, random_state=seed))
