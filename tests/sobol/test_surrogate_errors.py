"""The standard errors of a surrogate, and its behavior where there are no runs."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from first_py import sensitivity, shapley_effects, total_sobol
from first_py._sobol.surrogate.dictionary import Dictionary
from first_py._sobol.surrogate.marginals import tabulate_distribution
from first_py._sobol.surrogate.structures import Structure
from first_py._sobol.surrogate.surface import ResponseTransform, draw_noise
from workloads.engineering import MODELS, UNIT, EngineeringModel, make_lognormal, make_uniform

pytestmark = pytest.mark.filterwarnings("ignore:.*of the variance of")


def test_expansion_interpolates_tables_and_ignores_missing_positions():
    tables = np.array([[1, 0, 0, 0], [1, 3, 7, 0], [2, 4, 0, 0]], np.float32)
    dictionary = Dictionary(tables, np.array([0, 0, 1]))
    terms, positions = np.array([[0, 0], [1, 0], [2, 1]]), np.array([[0.5, 2, 1], [0, 1, np.nan]])
    values = dictionary.evaluate_expansion(terms, np.eye(3), np.tile(positions, 10_000))
    assert_array_equal(values, np.tile([[1, 1, 1], [2, 7, 3], [4, 28, 0]], 10_000))


@pytest.mark.parametrize("distribution", [stats.norm(), stats.poisson(3)])
def test_guide_table_inverts_cdf_like_binary_search(distribution, rng):
    marginal, quantiles = tabulate_distribution(distribution), np.r_[0, rng.random(8191)]
    expected = np.concatenate([marginal.invert_cdf(part) for part in np.split(quantiles, 8)])
    assert_array_equal(marginal.invert_cdf(quantiles), expected)


def test_draws_of_offsetting_functions_leave_response_unchanged():
    base, exponent = np.array([[0.0], [-3]]), np.array([[0.0], [3]])
    assert_allclose(Structure("exponential", (1,)).combine_latents([base, exponent]), 1)


def test_noise_draws_grow_only_with_unexpected_residuals(rng):
    draws = draw_noise(1.0, np.repeat([0.5, 5], 500), np.full(1000, 0.5), rng)
    assert_allclose([half.var() for half in np.hsplit(draws, 2)], [1, 99], rtol=0.05)


@pytest.mark.parametrize("power", [1.0, -1.0])
def test_diverging_surface_is_bounded_beyond_tail_of_runs(power):
    y = stats.lognorm(0.4).ppf((np.arange(5000) + 0.5) / 5000)
    [largest] = ResponseTransform.fit(y, power).limit_range(y).invert(np.array([1e6]))
    assert 2 * y.max() < largest < 8 * y.max()


def test_standard_error_matches_scatter_of_integration():
    model = MODELS["beam"]
    X, y = model.draw_runs(80, 0)
    results = [
        total_sobol(X, y, distributions=model.distributions, random_state=seed)
        for seed in range(10)
    ]
    scatter = np.var([result.values for result in results], axis=0, ddof=1).mean()
    reported = np.mean([result.std_error**2 for result in results])
    assert 0.6 < np.sqrt(reported / scatter) < 2.2


def test_sparse_tail_is_not_taken_for_jump():
    model = MODELS["short_column"]
    for seed in 100, 101:
        result = sensitivity(*model.draw_runs(500, seed), distributions=model.distributions)
        assert "jump" not in result.model.structures
        assert result.total.std_error.max() < 0.001


def test_intervals_cover_resonance_in_joint_tail():
    def compute_amplitude(X):
        mass, stiffness, damping, force, frequency = X.T
        ratio = frequency * np.sqrt(mass / stiffness)
        return force / stiffness / np.hypot(1 - ratio**2, 2 * damping * ratio)

    lognormals = map(make_lognormal, (1, 1, 0.15, 1), (0.1, 0.15, 0.3, 0.2), strict=True)
    model = EngineeringModel(compute_amplitude, [*lognormals, make_uniform(0.5, 1.1)])
    expected, is_covered = model.compute_total_indices(17), []
    for seed in range(5):
        result = total_sobol(*model.draw_runs(100, seed), distributions=model.distributions)
        is_covered.extend(np.abs(result.values - expected) <= 1.96 * result.std_error)
    assert np.mean(is_covered) >= 0.88


def test_shapley_intervals_allow_for_unequal_sizes_of_interactions():
    rates = np.array([5, 5, 5, 2, 2, 2, 2])
    model = EngineeringModel(lambda X: np.exp(X @ rates), [UNIT] * 7)
    own = np.expm1(2 * rates) / (2 * rates) / (np.expm1(rates) / rates) ** 2 - 1
    # The effect of factor j is the integral of own[j] times the product of 1 + t own over others.
    factors = 1 + (np.arange(1000)[:, None] + 0.5) / 1000 * own
    expected = np.mean(factors.prod(axis=1, keepdims=True) / factors * own, axis=0)
    result = shapley_effects(*model.draw_runs(140, 0), distributions=model.distributions)
    assert (np.abs(result.values - expected / expected.sum()) < 1.96 * result.std_error).all()
    assert result.std_error.max() < 0.05


def test_every_hard_output_of_curve_gets_its_structure():
    edges = np.linspace(0.7, 1.3, 20)
    model = EngineeringModel(
        lambda X: np.where((X[:, 0] + X[:, 1])[:, None] > edges, 2 + X[:, [2]], 0.5 * X[:, [0]]),
        [UNIT] * 3,
    )
    result = sensitivity(*model.draw_runs(40, 0), distributions=model.distributions)
    assert result.model.structures.count("jump") == len(edges)


@pytest.mark.parametrize("seed", range(3))
def test_threshold_at_clipped_value_excludes_plateau(seed):
    model = MODELS["river_oxygen"]
    result = total_sobol(
        *model.draw_runs(100, seed), distributions=model.distributions, threshold=0
    )
    expected = np.mean(model.draw_runs(4000, 0)[1] > 0)
    assert result.exceedance_probability == pytest.approx(expected, abs=0.03)
