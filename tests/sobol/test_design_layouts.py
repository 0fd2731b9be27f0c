"""Designs and responses that look like time series, dependent inputs or noise, but are not."""

from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from first_py import datasets, first, sensitivity, total_sobol
from workloads.designs import draw_design, draw_fast_design, make_l27_array
from workloads.engineering import MODELS, UNIT, EngineeringModel
from workloads.functions import compute_true_indices, get_function

pytestmark = pytest.mark.filterwarnings("ignore:.*of the variance of")

EDGE_MODELS = {
    "oblique": EngineeringModel(
        lambda X: np.where(X[:, :3].sum(axis=1) > 1.7, 4 + X[:, 3], X[:, 4]), [UNIT] * 5
    ),
    # No structure of the surrogate has two edges.
    "two_edges": EngineeringModel(
        lambda X: (
            (np.hypot(X[:, 0] - 0.5, X[:, 1] - 0.4) < 0.3) + (X[:, 2] * X[:, 3] > 0.3) + X[:, 2]
        ),
        [UNIT] * 4,
    ),
    "corner_breakdown": MODELS["corner_breakdown"],
    "failure_indicator": MODELS["failure_indicator"],
}


def get_true_totals(name):
    return compute_true_indices(name, None, log2_sample_size=15)[1]


@pytest.mark.parametrize(
    ("name", "length"), [("ishigami", 65), ("ishigami", 1000), ("friedman", 257)]
)
def test_fast_design_is_neither_time_nor_dependent(name, length, rng):
    evaluate, input_count = get_function(name)
    X = draw_fast_design(length, input_count, rng)
    result = total_sobol(X, evaluate(X))
    assert result.independent_inputs
    assert_allclose(result.values, get_true_totals(name), atol=0.02)
    assert first(X, evaluate(X)).row_dependence == ()


def test_seasonal_columns_are_not_taken_for_fast_design(rng):
    angles = np.arange(1000)[:, None] * 2 * np.pi / [30, 365]
    X = np.hstack([np.sin(angles), np.cos(angles)])
    assert first(X, rng.normal(size=1000).cumsum()).row_dependence == ("order",)


@pytest.mark.parametrize("layout", ["latin", "factorial"])
def test_few_replicated_points_give_their_indices(layout, rng):
    points = draw_design("latin", 16, 4, rng)
    X = np.repeat(points if layout == "latin" else list(product([0.0, 1], repeat=4)), 30, axis=0)
    result = total_sobol(X, X @ [4, 2, 1, 0] + 0.3 * rng.normal(size=len(X)))
    assert_allclose(result.values, np.array([16, 4, 1, 0]) / 21, atol=0.05)


@pytest.mark.parametrize(
    ("name", "run_count"),
    [*product(EDGE_MODELS, [400]), ("oblique", 1500), ("two_edges", 1500)],
)
def test_intervals_cover_indices_of_noise_free_edge(name, run_count):
    model, is_covered = EDGE_MODELS[name], []
    expected = model.compute_total_indices(18)
    for seed in range(2 if run_count < 1000 else 1):
        result = total_sobol(*model.draw_runs(run_count, seed))
        # The added term allows for the Monte Carlo error of `expected`.
        is_covered.extend(np.abs(result.values - expected) <= 1.96 * result.std_error + 0.001)
    assert np.mean(is_covered) >= 0.9


def test_noise_beside_edge_is_not_taken_for_signal(rng):
    X, y = EDGE_MODELS["oblique"].draw_runs(2000, 0)
    result = total_sobol(X, y + rng.normal(size=len(y)) * 2 * X[:, 3])
    assert result.std_error.max() < 0.05


def test_additive_response_on_orthogonal_array_is_exact(rng):
    for _ in range(12):
        X = make_l27_array()[:, rng.permutation(13)[:8]]
        effects = np.array([3 * X[:, 0], 2 * X[:, 1] ** 2, X[:, 2]])
        result = total_sobol(X, effects.sum(axis=0))
        variances = np.pad(effects.var(axis=1), (0, 5))
        assert_allclose(result.values, variances / variances.sum(), atol=0.002)
        assert result.explained_variance > 0.99
        assert "aliases" in result.notes[0]


def test_crashed_runs_are_reported_and_corrected_by_distributions(rng):
    X = draw_design("latin", 200, 3, rng)
    y = np.where(X[:, 0] > 0.75, np.nan, X @ [3, 2, 1])
    [note] = total_sobol(X, y, drop_missing_y=True).notes
    assert "50 of 200 rows" in note
    assert "depended on x0," in note
    stated = total_sobol(X, y, drop_missing_y=True, distributions=[stats.uniform()] * 3)
    assert_allclose(stated.values, np.array([9, 4, 1]) / 14, atol=0.002)


def test_runs_that_crash_at_random_are_only_counted(rng):
    X = rng.random((200, 3))
    y = np.where(np.arange(200) % 10 == 0, np.nan, X.sum(axis=1))
    assert total_sobol(X, y, drop_missing_y=True).notes == (
        "20 of 200 rows have no y, and were left out.",
    )


def test_intervals_allow_for_undetected_correlation():
    is_covered = []
    for seed in range(16):
        data = datasets.gaussian_linear(
            100, coefficients=[1, 0.7, 0.4], correlation=0.3, noise=0.1, random_state=seed
        )
        result = sensitivity(data.X, data.y)
        for indices in (result.total, result.first_order) * result.independent_inputs:
            errors = np.abs(indices.values - getattr(data, indices.kind))
            is_covered.extend(errors <= 1.96 * indices.std_error)
    assert len(is_covered) >= 30
    assert np.mean(is_covered) >= 0.9
    stated = total_sobol(data.X, data.y, distributions=[stats.norm()] * 3)
    assert stated.std_error.max() < 0.02


def test_star_design_is_said_to_hide_interactions():
    levels = np.linspace(0, 1, 9)
    X = np.array([np.where(np.arange(4) == j, level, 0.5) for j in range(4) for level in levels])
    result = sensitivity(X, X[:, 0] + 9 * (X[:, 1] - 0.5) * (X[:, 2] - 0.5) + X[:, 3] ** 2)
    assert "cannot show interactions" in repr(result)
    assert result.second_order is None


def test_selection_intervals_cover_on_saltelli_design(rng):
    evaluate, input_count = get_function("friedman")
    is_covered = []
    for _ in range(6):
        X = draw_design("saltelli", 1024, input_count, rng)
        result = first(X, evaluate(X))
        errors = np.abs(result.importance - get_true_totals("friedman"))
        is_covered.extend((errors <= 1.96 * result.std_error)[:5])
    assert np.mean(is_covered) >= 0.9


def test_input_that_never_changes_y_is_not_selected_on_few_base_points(rng):
    evaluate, input_count = get_function("friedman")
    for _ in range(15):
        X = draw_design("saltelli", 256, input_count, rng)
        assert first(X, evaluate(X)).support.tolist() == [True] * 5 + [False] * (input_count - 5)
