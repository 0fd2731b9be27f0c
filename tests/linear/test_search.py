"""Term selection by `stepwise` and `best_subsets`."""

from itertools import combinations

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from first_py import linear
from tests.linear.support import make_arrays, make_frame

DETERMINISTIC_SETTINGS = settings(max_examples=12, deadline=None, derandomize=True, database=None)
SCOPES = ["a + b * g + f * g", "0 + a + f + g + b:g", "a + b + I(a + b) + c + f"]


def fit_submodel(scope, terms, data):
    """Fit `terms` to `data` from scratch, with an intercept if `scope` has one."""
    intercept = "0" if scope.startswith("0") else "1"
    return linear.lm("y ~ " + " + ".join([intercept, *terms]), data)


def has_all_margins(terms, all_terms):
    """Return whether `terms` has each main effect of its interactions that is in `all_terms`."""
    main_effects = {variable for term in terms for variable in term.split(":")}
    return main_effects & set(all_terms) <= set(terms)


@DETERMINISTIC_SETTINGS
@given(
    st.integers(0, 999),
    st.sampled_from(SCOPES),
    st.sampled_from(["aic", "aicc", "bic"]),
    st.sampled_from(["null", "full"]),
)
def test_stepwise_path_matches_refits_and_ends_at_local_optimum(seed, scope, criterion, start):
    data = make_frame(30, seed)
    all_terms = linear.lm(f"y ~ {scope}", data).terms
    result = linear.stepwise(f"y ~ {scope}", data, criterion=criterion, start=start)
    terms = set(all_terms if start == "full" else [])
    offsets = []
    for step, label in enumerate(result.path.rows):
        if label != "<start>":
            terms ^= {label[2:]}  # The label is "+ term" or "- term".
        model = fit_submodel(scope, sorted(terms), data)
        assert has_all_margins(terms, all_terms)
        assert_allclose(result.path["rss"][step], model.rss)
        offsets.append(getattr(model, criterion) - result.path[criterion][step])
    assert_allclose(offsets, offsets[0])
    assert_allclose(result.model.fitted, model.fitted)
    for neighbor in (terms ^ {term} for term in all_terms):
        if has_all_margins(neighbor, all_terms):
            score = getattr(fit_submodel(scope, sorted(neighbor), data), criterion)
            assert score > getattr(result.model, criterion) - 1e-6


@DETERMINISTIC_SETTINGS
@given(st.integers(0, 999), st.sampled_from(SCOPES))
def test_best_subsets_matches_brute_force(seed, scope):
    data = make_frame(25, seed)
    all_terms = linear.lm(f"y ~ {scope}", data).terms
    min_aic = min(
        fit_submodel(scope, terms, data).aic
        for size in range(len(all_terms) + 1)
        for terms in combinations(all_terms, size)
        if has_all_margins(terms, all_terms)
    )
    assert_allclose(linear.best_subsets(f"y ~ {scope}", data, criterion="aic").model.aic, min_aic)


@pytest.mark.parametrize("seed", range(3))
def test_best_subsets_minimizes_rss_at_each_size(seed):
    X, y = make_arrays(row_count=15, column_count=9, seed=seed)
    X = X - X.mean(axis=0)
    centered_y = y - y.mean()
    expected = [
        min(
            np.linalg.lstsq(X[:, subset], centered_y, rcond=None)[1][0]
            for subset in combinations(range(9), size)
        )
        for size in range(1, 10)
    ]
    assert_allclose(linear.best_subsets(X, y).path["rss"][1:], expected)
    assert_allclose(linear.best_subsets(X, y, max_terms=3).path["rss"][1:], expected[:3])


@pytest.mark.parametrize("start", ["null", "full"])
def test_f_selection_ends_with_exactly_the_significant_terms(start):
    model = linear.stepwise("y ~ .", make_frame(), criterion="f", alpha=0.01, start=start).model
    assert linear.drop1(model)["p"][1:].max() <= 0.01 <= linear.add1(model)["p"][1:].min()


@pytest.mark.parametrize("criterion", ["f", "bic"])
def test_bidirectional_search_drops_a_proxy_that_becomes_redundant(criterion):
    rng = np.random.default_rng(0)
    a, b, proxy_noise, noise = rng.normal(size=(4, 200))
    X = np.column_stack([a, b, a + b + 0.5 * proxy_noise])
    result = linear.stepwise(X, a + b + 0.1 * noise, criterion=criterion)
    assert (result.path.rows[1], result.path.rows[-1]) == ("+ x2", "- x2")


@pytest.mark.parametrize("select_terms", [linear.stepwise, linear.best_subsets])
def test_include_forces_terms_and_their_margins(select_terms):
    assert {"c", "g", "c:g"} <= set(
        select_terms("y ~ a + c * g", make_frame(), include="g:c").terms
    )
    with pytest.raises(ValueError, match="'z' is not a term"):
        select_terms("y ~ a", make_frame(), include=["z"])


@pytest.mark.parametrize("direction", ["forward", "backward", "both"])
@pytest.mark.parametrize("criterion", ["f", "aic", "aicc", "bic"])
def test_stepwise_recovers_exact_fit_despite_duplicate_and_constant_columns(direction, criterion):
    X, _ = make_arrays()
    X = np.column_stack([X, X[:, 0], np.full(len(X), 0.1)])
    result = linear.stepwise(X, 2 * X[:, 0] + X[:, 2], direction=direction, criterion=criterion)
    assert sorted(result.terms) == ["x0", "x2"]


@pytest.mark.parametrize("criterion", ["f", "aic", "aicc", "bic"])
def test_stepwise_on_wide_data_searches_forward_but_not_backward(criterion):
    X, y = make_arrays(row_count=30, column_count=100)
    result = linear.stepwise(X, y, criterion=criterion)
    assert result.path.rows[1] == "+ x0"
    assert result.model.df_resid >= 1
    with pytest.raises(ValueError, match="Search forward"):
        linear.stepwise(X, y, criterion=criterion, direction="backward")


def test_every_step_uses_the_rows_that_are_complete_for_the_scope():
    data = make_frame()
    data.loc[:9, "c"] = np.nan
    result = linear.stepwise("y ~ a + c + f", data, criterion="bic")
    assert (sorted(result.terms), result.n_dropped) == (["a", "f"], 10)
    assert_allclose(result.rss, linear.lm("y ~ a + f", data.dropna()).rss)


def test_predict_requires_only_the_selected_columns():
    data = make_frame()
    data.loc[:9, "c"] = np.nan
    result = linear.stepwise("y ~ a + c + f", data, criterion="bic")
    assert np.isfinite(result.predict(data[["f", "a"]])).all()


def test_id_column_is_not_selected():
    data = make_frame().assign(name=[f"row {index}" for index in range(80)])
    assert "name" not in linear.stepwise("y ~ .", data).terms


@pytest.mark.parametrize(
    "options",
    [
        {"direction": "up"},
        {"criterion": "cp"},
        {"alpha": 5},
        {"start": "middle"},
        {"start": "full", "direction": "forward"},
    ],
)
def test_invalid_stepwise_option_raises_value_error(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        linear.stepwise(*make_arrays(), **options)
