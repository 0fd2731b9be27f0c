"""Indices of deterministic functions, on small samples and on experimental designs."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.linalg import hadamard
from scipy.stats import qmc

from first_py import first, first_order_sobol, sensitivity, total_sobol
from workloads.designs import DESIGNS, draw_design
from workloads.functions import compute_true_indices, get_function

MORRIS_LEVEL_COUNT = 4
# Heavy-tailed responses trigger the warning that a few rows dominate the variance of y.
ignore_outlier_warning = pytest.mark.filterwarnings("ignore:.*of the variance of")


def draw_morris_design(trajectory_count, input_count, rng):
    """Return trajectories that change each input once. `draw_design` would need SALib."""
    trajectories = []
    for _ in range(trajectory_count):
        levels = np.tile(rng.integers(MORRIS_LEVEL_COUNT, size=input_count), (input_count + 1, 1))
        for step, column in enumerate(rng.permutation(input_count)):
            levels[step + 1 :, column] = (levels[step, column] + 2) % MORRIS_LEVEL_COUNT
        trajectories.append(levels / (MORRIS_LEVEL_COUNT - 1))
    return np.vstack(trajectories)


def run_simulator(name, design, row_count, seed=0):
    """Return X and y for the test function `name`, on about `row_count` rows of `design`."""
    evaluate, input_count = get_function(name)
    rng = np.random.default_rng(900 + seed)
    if design == "morris":
        X = draw_morris_design(row_count // (input_count + 1), input_count, rng)
    else:
        X = draw_design(design, row_count, input_count, rng)
    return X, evaluate(X)


def compute_expected_indices(name, design="latin"):
    """Return the true indices of `name` by kind, for the input distribution of `design`."""
    level_count = MORRIS_LEVEL_COUNT if design == "morris" else None
    first_order, total = compute_true_indices(name, level_count, log2_sample_size=15)
    return {"first_order": first_order, "total": total}


def test_sum_on_sobol_sequence_has_equal_first_order_indices():
    X = qmc.Sobol(8, seed=0).random_base2(14)
    result = first_order_sobol(X, X[:, :4].sum(axis=1))
    assert_allclose(result.values, [0.25] * 4 + [0] * 4, atol=0.002)


@pytest.mark.parametrize("design", DESIGNS)
@pytest.mark.parametrize("name", ["ishigami_inert", "random 900"])
def test_indices_are_accurate_on_every_design(name, design):
    result = sensitivity(*run_simulator(name, design, 2048))
    assert result.independent_inputs
    for kind, expected in compute_expected_indices(name, design).items():
        indices = getattr(result, kind)
        errors = np.abs(indices.values - expected)
        assert errors.max() < 0.05
        assert errors[expected < 1e-3].max(initial=0) < 0.003
        # The added term allows for the Monte Carlo error of `expected`.
        assert (errors < 3 * indices.std_error + 0.004).all()


@pytest.mark.parametrize("design", ["halton", "saltelli", "morris"])
def test_selection_importances_are_accurate_on_designs(design):
    result = first(*run_simulator("friedman", design, 2048))
    expected = compute_expected_indices("friedman", design)["total"]
    assert_allclose(result.importance, expected, atol=0.04)


def test_high_order_interactions_of_robot_arm_are_explained():
    result = total_sobol(*run_simulator("robot_arm", "saltelli", 2048))
    assert_allclose(result.values, compute_expected_indices("robot_arm")["total"], atol=0.04)
    assert result.explained_variance > 0.9


@pytest.mark.parametrize("row_count", [100, 1000])
def test_inputs_of_pure_interaction_have_total_index_one(row_count, rng):
    X = rng.uniform(-1, 1, (row_count, 4))
    result = sensitivity(X, X[:, :3].prod(axis=1), noise=False)
    assert_allclose(result.total.values, [1, 1, 1, 0], atol=0.5 / row_count**0.5)
    assert_allclose(result.shapley.values, [1 / 3] * 3 + [0], atol=0.04)


def test_many_small_effects_are_retained(rng):
    result = total_sobol(*run_simulator("quadratic", "latin", 120))
    assert_allclose(result.values, compute_expected_indices("quadratic")["total"], atol=0.01)
    X = rng.random((120, 12))
    assert total_sobol(X, X.sum(axis=1) + 0.7 * rng.normal(size=120)).values.min() > 0.01


@pytest.mark.parametrize("name", ["borehole", "robot_arm", "sobol_g", "threshold"])
def test_indices_satisfy_anova_inequalities_on_small_samples(name):
    result = sensitivity(*run_simulator(name, "random", 30 * get_function(name).input_count))
    first_order, shapley = result.first_order.values, result.shapley.values
    total = result.total.values
    ascending = [np.zeros_like(total), first_order, shapley, total, np.ones_like(total)]
    assert (np.diff(ascending, axis=0) >= -1e-12).all()
    assert (first_order + result.second_order.sum(axis=1) <= total + 1e-12).all()
    assert shapley.sum() == pytest.approx(1)


@pytest.mark.parametrize("noise_ratio", [0, 0.4])
def test_intervals_cover_true_indices_with_ten_rows_per_input(noise_ratio):
    half_widths, errors = [], []
    for seed, name in enumerate(["piston", "robot_arm", "sobol_g", "random 901", "random 902"] * 2):
        X, y = run_simulator(name, "latin", 10 * get_function(name).input_count, seed)
        noise = noise_ratio * y.std() * np.random.default_rng(seed).normal(size=len(y))
        result = total_sobol(X, y + noise)
        errors.extend(np.abs(result.values - compute_expected_indices(name)["total"]))
        half_widths.extend(1.96 * result.std_error)
    assert np.mean(np.array(errors) <= half_widths) >= 0.9
    assert np.median(half_widths) < 5 * np.sqrt(np.mean(np.square(errors)))


@ignore_outlier_warning
@pytest.mark.parametrize("seed", range(6))
def test_rare_event_gives_wide_intervals(seed):
    X = np.random.default_rng(seed).random((200, 5))
    load = X[:, 0] + X[:, 1]
    result = total_sobol(X, load >= np.sort(load)[-3])
    _, high = result.confidence_interval()
    assert (high[:2] > 0.5).all()
    assert result.std_error[:2].min() > 0.08


@pytest.mark.parametrize("row_count", [300, 4000])
def test_pure_fourth_order_interaction_is_detected(row_count, rng):
    X = rng.random((row_count, 7))
    result = total_sobol(X, 144 * np.prod(X[:, :4] - 0.5, axis=1) + 12**0.5 * X[:, 4])
    assert_allclose(result.values, [0.5] * 5 + [0] * 2, atol=0.06)


def test_fractional_factorial_design_prefers_main_effects_to_aliased_interactions():
    X = hadamard(16)[:, 1:]
    result = total_sobol(X, X[:, :4] @ [5, 3, 2, 1])
    assert_allclose(result.values[:5] * 39, [25, 9, 4, 1, 0], atol=1)


def test_fourier_amplitude_design_is_treated_as_independent():
    angles = np.linspace(0, 2 * np.pi, 1025, endpoint=False)[:, None] * [128, 1, 2, 8]
    X = 0.5 + np.arcsin(np.sin(angles)) / np.pi
    result = total_sobol(X, X[:, 1] + 2 * X[:, 2], time=False)
    assert result.independent_inputs
    assert_allclose(result.values, [0, 0.2, 0.8, 0], atol=0.01)


def test_noise_free_sum_is_recovered_from_ten_rows():
    X = qmc.LatinHypercube(5, seed=0).random(10)
    assert_allclose(total_sobol(X, X.sum(axis=1)).values, 0.2, atol=0.03)


@ignore_outlier_warning
@pytest.mark.parametrize(("seed", "sigma"), [(0, 1), (1, 1.5), (2, 1.5)])
def test_second_order_index_of_lognormal_inputs_distinguishes_sum_from_product(seed, sigma):
    X = np.random.default_rng(seed).lognormal(0, sigma, (5000, 3))
    assert sensitivity(X, X[:, 0] + X[:, 1]).second_order.max() < 0.005
    means, variances = X.mean(axis=0)[:2], X.var(axis=0)[:2]
    expected = variances.prod() / (np.prod(variances + means**2) - np.prod(means**2))
    assert sensitivity(X, X[:, 0] * X[:, 1]).second_order[0, 1] == pytest.approx(expected, abs=0.05)
