"""`distributions` and `threshold`: their results, and the input that they refuse."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from first_py import rank_factors, sensitivity, total_sobol
from workloads.engineering import (
    FAILURE_THRESHOLD,
    MODELS,
    UNIT,
    EngineeringModel,
    compute_failure_load,
)

pytestmark = pytest.mark.filterwarnings("ignore:.*of the variance of")

CLIPPED = EngineeringModel(
    lambda X: np.maximum(X[:, 0] * X[:, 1] + X[:, 2] ** 2 - 0.5, 0), [UNIT] * 4
)


@pytest.mark.parametrize(
    ("model", "structure", "tolerance"),
    [
        (MODELS["flood"], "smooth", 0.003),
        (MODELS["series_system"], "hinge", 0.006),
        (MODELS["regime_switch"], "jump", 0.05),
        (MODELS["failure_indicator"], "event", 0.3),
        (CLIPPED, None, 0.004),
    ],
    ids=["flood", "series", "regimes", "indicator", "clipped"],
)
def test_engineering_model_is_resolved_from_twenty_runs_per_input(model, structure, tolerance):
    X, y = model.draw_runs(20 * len(model.distributions), 10)
    result = sensitivity(X, y, distributions=model.distributions)
    assert_allclose(result.total.values, model.compute_total_indices(16), atol=tolerance)
    assert structure in (None, *result.model.structures)
    ascending = [result.first_order.values, result.shapley.values, result.total.values]
    assert (np.diff(ascending, axis=0) >= -0.002).all()
    assert result.shapley.values.sum() == pytest.approx(1)


def test_all_indices_of_lognormal_product_match_closed_form():
    sigmas = np.array([0.7, 0.5, 0.4])
    model = EngineeringModel(
        lambda X: X[:, 0] * X[:, 1] / X[:, 2], list(map(stats.lognorm, sigmas))
    )
    X, y = model.draw_runs(40, 0)
    result = sensitivity(X, y, distributions=model.distributions)
    own = np.expm1(sigmas**2)
    variance = np.prod(1 + own) - 1
    pairs = np.outer(own, own) * (1 - np.eye(3))
    assert result.model.link == "log"
    assert_allclose(result.first_order.values, own / variance, atol=0.004)
    assert_allclose(result.total.values, own / (1 + own) * (1 + variance) / variance, atol=0.004)
    assert_allclose(result.second_order, pairs / variance, atol=0.004)
    shapley = own + pairs.sum(axis=1) / 2 + own.prod() / 3
    assert_allclose(result.shapley.values, shapley / variance, atol=0.004)
    effect, means = result.effects["x0"], np.exp(sigmas**2 / 2)
    assert_allclose(effect.mean, (effect.x - means[0]) * means[1:].prod(), rtol=0.03, atol=0.05)
    ranking = rank_factors(X, y, distributions=model.distributions)
    assert_allclose(ranking.explained_variance, (np.cumprod(1 + own) - 1) / variance, atol=0.006)


def test_indices_follow_distributions_rather_than_runs(rng):
    X = rng.random((60, 3))
    distributions = [stats.beta(2, 2), stats.Uniform(a=0, b=1), stats.triang(0.5)]
    variances = np.array([1 / 20, 1 / 12, 1 / 24])
    result = total_sobol(X, X.sum(axis=1), distributions=distributions)
    assert_allclose(result.values, variances / variances.sum(), atol=0.001)


def test_frame_has_discrete_categorical_and_grouped_inputs(rng):
    X = pd.DataFrame(
        {
            "a": rng.random(200),
            "b": rng.random(200),
            "count": np.arange(200) % 4,
            "kind": ["u", "v", "w", "w", "w"] * 40,
        }
    )
    distributions = {"kind": None, "count": stats.binom(3, 0.5), "b": UNIT, "a": UNIT}
    y = 2 * X["a"] + X["b"] + X["count"] + (X["kind"] == "u")
    result = total_sobol(X, y, distributions=distributions, factor_groups={"pair": ["a", "b"]})
    variances = np.array([5 / 12, 0.75, 0.16])
    assert_allclose(
        [result["pair"], result["count"], result["kind"]], variances / variances.sum(), atol=0.003
    )
    with pytest.raises(KeyError, match="'a' is not a factor"):
        result["a"]


@pytest.mark.parametrize("as_frame", [False, True])
def test_salib_problem_gives_names_and_distributions(as_frame):
    problem = {
        "num_vars": 4,
        "names": ["load", "span", "error", "rate"],
        "bounds": [[0, 0.5], [1, 4, 0.5], [0, 0.4], [1, 3]],
        "dists": ["lognorm", "triang", "norm", "logunif"],
    }
    laws = [stats.lognorm(0.5), stats.triang(0.5, 1, 3), stats.norm(0, 0.4), stats.loguniform(1, 3)]
    X, y = EngineeringModel(lambda X: X.sum(axis=1), laws).draw_runs(50, 0)
    X = pd.DataFrame(X, columns=problem["names"]).iloc[:, ::-1] if as_frame else X
    result = sensitivity(X, y, distributions=problem)
    variances = np.array([law.var() for law in laws])
    totals = [result.total[name] for name in problem["names"]]
    assert_allclose(totals, variances / variances.sum(), atol=0.002)
    assert set(result.effects) == set(problem["names"])


def test_noise_is_excluded_and_covered(rng):
    model, is_covered = MODELS["beam"], []
    expected = model.compute_total_indices(16)
    for seed in range(4):
        X, y = model.draw_runs(200, seed)
        result = total_sobol(
            X, y + 0.3 * y.std() * rng.normal(size=200), distributions=model.distributions
        )
        assert result.noise_variance == pytest.approx(0.09 * y.var(), rel=0.4)
        assert result.std_error.max() < 0.07
        is_covered.extend(np.abs(result.values - expected) <= 1.96 * result.std_error)
    assert np.mean(is_covered) >= 0.85


def test_pure_noise_has_no_signal(rng):
    assert not total_sobol(
        rng.random((80, 3)), rng.normal(size=80), distributions=[UNIT] * 3
    ).has_signal


@pytest.mark.parametrize(
    ("distributions", "error", "message"),
    [
        ([UNIT, stats.uniform(0, 0.5)], ValueError, "'x1' of X is outside its stated distribution"),
        ([stats.norm(100, 1), UNIT], ValueError, "'x0' of X is outside its stated distribution"),
        ([stats.bernoulli(0.5), UNIT], ValueError, "'x0' of X is outside .* discrete values"),
        ([UNIT], ValueError, "1 entries, but X has 2"),
        ({"x0": UNIT}, ValueError, "lacks 'x1'"),
        ({"x0": UNIT, "x1": UNIT, "z": UNIT}, ValueError, "names 'z'"),
        ([UNIT, (0, 1)], TypeError, "for 'x1'"),
        ([UNIT, stats.norm(0, -1)], ValueError, "'x1' has invalid parameters"),
        (UNIT, TypeError, "must be a list"),
        ({"names": "ab", "bounds": [[0, 1]] * 2, "dists": ["unif", "zipf"]}, ValueError, "'zipf'"),
    ],
)
def test_invalid_distributions_are_refused(distributions, error, message, rng):
    X = rng.random((30, 2))
    with pytest.raises(error, match=message):
        total_sobol(X, X.sum(axis=1), distributions=distributions)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"method": "published", "threshold": 1}, ValueError, "Remove threshold"),
        ({"method": "published", "distributions": [UNIT] * 2}, ValueError, "Remove distributions"),
        ({"distributions": [UNIT] * 2, "groups": np.arange(30)}, ValueError, "unweighted runs"),
        ({"threshold": "1"}, TypeError, "threshold must be a number"),
        ({"threshold": np.nan}, ValueError, "threshold must be finite"),
    ],
)
def test_conflicting_options_are_refused(options, error, message, rng):
    X = rng.random((30, 2))
    with pytest.raises(error, match=message):
        total_sobol(X, X.sum(axis=1), **options)


def test_threshold_gives_indices_and_probability_of_event():
    event = MODELS["failure_indicator"]
    X, indicator = event.draw_runs(1 << 16, 0)
    result = sensitivity(
        X[:120],
        compute_failure_load(X[:120]),
        distributions=event.distributions,
        threshold=FAILURE_THRESHOLD,
    )
    assert_allclose(result.total.values, event.compute_total_indices(17), atol=0.025)
    assert result.exceedance_probability == pytest.approx(indicator.mean(), rel=0.04)
    assert np.mean(result.model.predict_proba(X[:5000])[:, 1].round() == indicator[:5000]) > 0.999


def test_threshold_beyond_all_runs_gives_tail_probability(rng):
    X = rng.normal(size=(60, 4))
    result = total_sobol(X, X.sum(axis=1) / 2, distributions=[stats.norm()] * 4, threshold=4.2)
    assert result.exceedance_probability == pytest.approx(stats.norm.sf(4.2), rel=0.1)


def test_impossible_event_has_probability_zero(rng):
    X = rng.random((40, 2))
    result = sensitivity(X, X.sum(axis=1), distributions=[UNIT] * 2, threshold=3)
    assert result.exceedance_probability == pytest.approx(0, abs=1e-12)
    assert not result.total.has_signal


def test_threshold_counts_noise_in_probability(rng):
    X = rng.normal(size=(500, 2))
    y = X[:, 0] + rng.normal(size=500)
    result = total_sobol(X, y, distributions=[stats.norm()] * 2, threshold=2)
    assert result.exceedance_probability == pytest.approx(stats.norm.sf(2**0.5), rel=0.25)


def test_threshold_with_dependent_inputs_analyzes_indicator(rng):
    X = rng.normal(size=(800, 3)) + rng.normal(size=(800, 1))
    y = X[:, 0] + X[:, 1]
    result = total_sobol(X, y, threshold=1)
    assert_allclose(result.values, total_sobol(X, y > 1).values)
    assert result.exceedance_probability == pytest.approx(np.mean(y > 1))
    assert result.exceedance_probability_error == pytest.approx(stats.sem(y > 1), rel=0.01)
