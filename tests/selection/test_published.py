"""The published method, through the public functions, against brute force."""

import threading

import numpy as np
import pytest
from numpy.testing import assert_allclose

from first_py import datasets, first, first_order_sobol, rank_factors, shapley_effects, total_sobol
from first_py._api.warm_up import compile_kernels
from first_py._neighbors import scorer
from first_py._parallel import executor
from tests.support import oracle

FUNCTIONS = [first, total_sobol, first_order_sobol, shapley_effects, rank_factors]
ROW_COUNT = 90
SHAPE = ROW_COUNT, 4


def add_response(rng, X, **options):
    quantiles = np.argsort(np.argsort(X, axis=0, kind="stable"), axis=0) / len(X)
    mean = np.sin(5 * quantiles[:, 1]) + 2 * quantiles[:, 0] * quantiles[:, 3]
    return X, mean + 0.2 * rng.normal(size=len(X)), options


def make_factorial(rng):
    X = rng.permutation(np.indices((3, 4, 3, 3)).reshape(4, -1).T) * [0.5, 1, 10, 2]
    return X, X[:, 0] * X[:, 1] + X[:, 3] + rng.normal(size=len(X)), {}


def make_mixed(rng):
    levels, flags = rng.integers(6, size=ROW_COUNT), rng.random(ROW_COUNT) < 0.2
    X = np.column_stack(
        [levels, rng.random(ROW_COUNT), np.full(ROW_COUNT, 3), flags, rng.random(ROW_COUNT)]
    )
    return (
        X,
        levels % 3 + 2 * X[:, 1] + flags + 0.3 * rng.normal(size=ROW_COUNT),
        {"categorical": [0]},
    )


def make_binary_target(rng):
    X, y, _ = add_response(rng, rng.random(SHAPE))
    return X, np.where(y > np.median(y), 5.0, 2.0), {}


def make_two_outputs(rng):
    X, y, _ = add_response(rng, rng.random(SHAPE))
    outputs = np.column_stack([y, X[:, 2]])
    return X, outputs / outputs.std(axis=0), {}  # The oracle does not standardize y.


def make_proxy(rng):
    """Column 0 is the best single predictor, but is redundant given columns 1 and 2."""
    X = rng.random((250, 4))
    y = X[:, 1] + X[:, 2]
    X[:, 0] = y + 0.2 * rng.normal(size=len(X))
    return X, y, {}


CASES = {
    "continuous": lambda rng: add_response(rng, rng.random(SHAPE)),
    "far from zero": lambda rng: add_response(rng, 1e7 + rng.random(SHAPE)),
    "tied": lambda rng: add_response(rng, rng.normal(size=SHAPE).round(1), n_knn=4),
    "duplicated": lambda rng: add_response(
        rng, rng.random(SHAPE)[rng.integers(50, size=ROW_COUNT)]
    ),
    "heavy-tailed": lambda rng: add_response(rng, rng.lognormal(sigma=2, size=SHAPE)),
    "unscaled": lambda rng: add_response(rng, rng.random(SHAPE) * [1, 5, 1, 2], rescale=False),
    "groups": lambda rng: add_response(rng, rng.random(SHAPE), groups=np.arange(ROW_COUNT) % 12),
    "noise": lambda rng: (rng.random(SHAPE), rng.normal(size=ROW_COUNT), {}),
    "factorial": make_factorial,
    "mixed": make_mixed,
    "binary target": make_binary_target,
    "two outputs": make_two_outputs,
    "proxy": make_proxy,
}


@pytest.fixture(scope="module", params=CASES)
def case(request):
    """Return a runner of any public function on one data set, and the oracle of that data set."""
    X, y, options = CASES[request.param](np.random.default_rng(0))

    def run_function(function, **extra_options):
        return function(X, y, method="published", **options, **extra_options)

    return run_function, oracle.PublishedMethod(X, y, **options)


@pytest.fixture(scope="module")
def data():
    dataset = datasets.friedman(200, 7)
    return dataset.X, dataset.y


def parse_indices(names):
    return [int(name[1:]) for name in names]


@pytest.mark.parametrize("n_forward", [1, 3])
def test_selection_matches_oracle(case, n_forward):
    run_function, reference = case
    result = run_function(first, n_forward=n_forward)
    selected, _ = reference.select_factors(n_forward)
    assert set(np.flatnonzero(result.support)) == selected
    assert_allclose(result.importance, reference.compute_total_indices(selected), atol=1e-8)
    assert result.explained_variance == pytest.approx(reference.compute_explained(selected))
    assert result.noise_variance == pytest.approx(reference.compute_unexplained(selected))
    assert (np.diff(result.importance[parse_indices(result.selected)]) <= 0).all()


def test_shapley_importance_matches_oracle(case):
    run_function, reference = case
    expected = reference.compute_shapley_effects(reference.select_factors()[0])
    assert_allclose(run_function(first, importance="shapley").importance, expected, atol=1e-8)


def test_recorded_steps_match_oracle(case):
    run_function, reference = case
    steps = [step for step in run_function(first).steps if step.action != "keep"]
    _, expected_steps = reference.select_factors()
    selected = set()
    for step, (action, factor, scores, dropped) in zip(steps, expected_steps, strict=True):
        selected ^= set() if action == "stop" else {factor}
        assert (step.action, parse_indices(step.factors)) == (action, [factor])
        actual_scores = dict(zip(parse_indices(step.candidates), step.scores, strict=True))
        assert actual_scores == pytest.approx(scores)
        assert set(parse_indices(step.dropped)) == dropped
        assert step.explained_variance == pytest.approx(reference.compute_explained(selected))


@pytest.mark.parametrize("noise", [True, False])
def test_sensitivity_indices_match_oracle(case, noise):
    run_function, reference = case
    for function, expected in [
        (total_sobol, reference.compute_total_indices(noise=noise)),
        (first_order_sobol, reference.compute_first_order_indices(noise)),
        (shapley_effects, reference.compute_shapley_effects(noise=noise)),
    ]:
        result = run_function(function, noise=noise)
        assert_allclose(result.values, expected, atol=1e-8, err_msg=function.__name__)
        noise_variance = noise * reference.compute_unexplained(reference.usable_factors)
        assert result.noise_variance == pytest.approx(noise_variance)


@pytest.mark.parametrize("noise", [True, False])
def test_ranking_matches_oracle(case, noise):
    run_function, reference = case
    result = run_function(rank_factors, noise=noise)
    order, explained = reference.rank_factors(noise)
    assert result.order[: len(order)].tolist() == order
    assert sorted(result.order) == list(range(len(result.names)))
    assert_allclose(result.explained_variance[: len(order)], explained, atol=1e-8)


def test_backward_elimination_removes_proxy():
    result = first(*make_proxy(np.random.default_rng(0))[:2], method="published")
    actions = [(step.action, *step.factors) for step in result.steps if "x0" in step.factors]
    assert actions == [("add", "x0"), ("remove", "x0")]
    assert sorted(result.selected) == ["x1", "x2"]


def test_second_forward_run_recovers_early_dropped_factor():
    dataset = datasets.ishigami(1000, 6)
    one_run = first(dataset.X, dataset.y, method="published", n_forward=1)
    two_runs = first(dataset.X, dataset.y, method="published", n_forward=2)
    assert "x2" in one_run.steps[0].dropped
    assert "x2" not in one_run.selected
    assert sorted(two_runs.selected) == ["x0", "x1", "x2"]


def test_tie_between_identical_columns_selects_lower_index():
    x = np.random.default_rng(0).random((200, 2))
    assert first(x[:, [0, 1, 1]], np.sin(6 * x[:, 1]), method="published").selected == ["x1"]


@pytest.mark.parametrize("function", FUNCTIONS)
@pytest.mark.parametrize("name", ["continuous", "tied", "duplicated", "mixed", "groups"])
def test_result_is_invariant_to_row_order(name, function):
    rng = np.random.default_rng(1)
    X, y, options = CASES[name](rng)
    expected = function(X, y, method="published", n_jobs=1, **options)
    order = rng.permutation(len(y))
    if "groups" in options:
        options["groups"] = options["groups"][order]
    assert function(X[order], y[order], method="published", n_jobs=1, **options) == expected


@pytest.mark.parametrize("function", FUNCTIONS)
@pytest.mark.parametrize("name", ["continuous", "tied", "duplicated", "mixed", "groups"])
def test_result_is_invariant_to_thread_count(name, function, monkeypatch):
    def run_task_after_worker_starts(sample, task):
        if threading.get_ident() == caller_id:
            # Otherwise the caller could finish these short tasks before another thread wakes.
            assert has_worker_run.wait(timeout=30)
        else:
            has_worker_run.set()
        return run_task(sample, task)

    X, y, options = CASES[name](np.random.default_rng(1))
    expected = function(X, y, method="published", n_jobs=1, **options)
    has_worker_run, caller_id, run_task = threading.Event(), threading.get_ident(), scorer.run_task
    monkeypatch.setattr(executor, "MIN_THREAD_SECONDS", 1e-12)  # Use threads on these few rows.
    monkeypatch.setattr(scorer, "run_task", run_task_after_worker_starts)
    assert function(X, y, method="published", n_jobs=3, backend="threads", **options) == expected
    assert has_worker_run.is_set()


def test_steps_are_printed_only_if_verbose(data, capsys):
    compile_kernels()
    capsys.readouterr()
    quiet = first(*data, method="published")
    assert capsys.readouterr() == ("", "")
    assert first(*data, method="published", verbose=True) == quiet
    assert capsys.readouterr().out.splitlines() == [str(step) for step in quiet.steps]


@pytest.mark.parametrize("method", ["published", "calibrated"])
def test_include_and_max_factors_constrain_selection(data, method):
    best = first(*data, method=method).steps[0].factors
    assert first(*data, method=method, max_factors=1).selected == [*best]
    result = first(*data, method=method, include=["x6"], max_factors=2)
    assert result.support.sum() == 2
    assert result.support[6]
    assert result.importance.min() >= 0


@pytest.mark.parametrize("function", FUNCTIONS)
@pytest.mark.parametrize(
    ("options", "error"),
    [
        ({"method": "Published"}, ValueError),
        ({"n_knn": 1}, ValueError),
        ({"n_knn": 2.0}, TypeError),
        ({"n_mc": 0}, ValueError),
        ({"n_mc": 0.5}, TypeError),
        ({"twin_mc": "False"}, TypeError),
        ({"rescale": None}, TypeError),
        ({"verbose": "no"}, TypeError),
        ({"random_state": -1}, ValueError),
        ({"n_jobs": 0}, ValueError),
        ({"backend": "dask"}, ValueError),
        ({"n_neighbours": 3}, TypeError),
    ],
    ids=str,
)
def test_invalid_shared_option_is_named_in_error(data, function, options, error):
    with pytest.raises(error, match=next(iter(options))):
        function(*data, **{"method": "published", **options})


@pytest.mark.parametrize(
    ("function", "options", "error"),
    [
        (first, {"n_forward": 0}, ValueError),
        (first, {"alpha": 1}, ValueError),
        (first, {"alpha": float("nan")}, ValueError),
        (first, {"importance": "first_order"}, ValueError),
        (first, {"include": ["x99"]}, ValueError),
        (first, {"max_factors": 1, "include": [0, 1]}, ValueError),
        (first, {"n_knn": 60, "groups": np.arange(200) < 150}, ValueError),
        (total_sobol, {"noise": "False"}, TypeError),
        (total_sobol, {"alpha": 0.1}, TypeError),
    ],
)
def test_invalid_function_option_is_named_in_error(data, function, options, error):
    with pytest.raises(error, match=next(iter(options))):
        function(*data, method="published", **options)


def test_n_knn_is_limited_to_row_count(data):
    assert first(*data, method="published", n_knn=200).selected == []
    with pytest.raises(ValueError, match="201 rows"):
        first(*data, method="published", n_knn=201)
