"""The default method recovers the active factors. The benchmarks repeat this with more draws."""

from collections import Counter
from itertools import product

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import ExtraTreesRegressor

from first_py import datasets, first
from tests.support.public_functions import select_indices, select_names
from tests.support.simulation import draw_datasets
from workloads.families import COPULA_FAMILIES, STRUCTURED_FAMILIES, draw_problem
from workloads.real_tables import (
    SELECTION,
    SELECTION_SPLIT_COUNT,
    list_tables,
    load_selection_table,
)
from workloads.scenarios import BASIC_SCENARIOS, DUPLICATE_SCENARIOS, EXTENDED_SCENARIOS

DRAW_COUNT = 6
DEFAULT_ALPHA = 0.01


@pytest.fixture(scope="module")
def runs_by_scenario():
    """Map each scenario's name to the result and the active columns of each draw."""
    return {
        name: [(first(X, y), active) for X, y, active in draw_datasets(scenario, DRAW_COUNT)]
        for name, scenario in (BASIC_SCENARIOS | EXTENDED_SCENARIOS).items()
    }


@pytest.fixture(scope="module")
def named_results(runs_by_scenario):
    return [(name, result) for name, runs in runs_by_scenario.items() for result, _ in runs]


def test_exact_recovery_rate(runs_by_scenario):
    failure_counts = {
        name: sum(set(np.flatnonzero(result.support)) != active for result, active in runs)
        for name, runs in runs_by_scenario.items()
    }
    for scenarios, max_failure_rate in (BASIC_SCENARIOS, 0.05), (EXTENDED_SCENARIOS, 0.07):
        failure_count = sum(failure_counts[name] for name in scenarios)
        assert failure_count <= max_failure_rate * DRAW_COUNT * len(scenarios), failure_counts
    # At a recovery rate of 75%, four or more failures in six draws have a probability of 4%.
    assert max(failure_counts.values()) <= 3, failure_counts


def test_importance_is_positive_if_selected_and_otherwise_zero(named_results):
    for name, result in named_results:
        assert (np.sign(result.importance) == result.support).all(), name


def test_pure_interaction_has_positive_standard_errors(runs_by_scenario):
    for result, _ in runs_by_scenario["pure_interaction"]:
        assert result.std_error[:2].min() > 0


def test_replaying_steps_gives_the_selection(named_results):
    for name, result in named_results:
        factors = {action: Counter() for action in ("add", "stop", "remove", "keep")}
        for step in result.steps:
            factors[step.action].update(step.factors)
        factors["add"].subtract(factors["remove"])
        assert factors["add"] == factors["keep"] == Counter(result.selected), name


def test_step_actions_agree_with_p_values(named_results):
    for name, result in named_results:
        alpha_to_enter = np.clip(125 / result.n_rows_searched, 4 * DEFAULT_ALPHA, 0.5)
        for step in result.steps:
            if step.action in ("keep", "remove"):
                assert (step.p_value <= DEFAULT_ALPHA) == (step.action == "keep"), name
            elif step.factors:
                assert (step.p_value <= alpha_to_enter) == (step.action == "add"), name


@pytest.mark.parametrize("family", [*COPULA_FAMILIES, *STRUCTURED_FAMILIES])
def test_detectable_factors_are_selected_with_few_false_positives(family):
    false_positive_run_count = complete_run_count = 0
    for seed in 900, 901, 902:
        problem = draw_problem(family, seed)
        selected = select_indices(problem.X, problem.y, groups=problem.options.get("groups"))
        false_positive_run_count += bool(selected - problem.active)
        complete_run_count += selected >= problem.detectable
    assert false_positive_run_count <= 1
    assert complete_run_count >= 2


def compute_holdout_r2(X, y, train_size):
    """Fit extra trees to the first `train_size` rows, and return R² on the other rows."""
    encoded = pd.get_dummies(X).to_numpy(float)
    model = ExtraTreesRegressor(25, min_samples_leaf=2, random_state=0)
    model.fit(encoded[:train_size], y[:train_size])
    return model.score(encoded[train_size:], y[train_size:])


def test_default_halves_the_r2_loss_of_the_published_method_on_real_tables():
    r2_scores, selected_decoy_count = [], 0
    # All of the benchmark's splits are needed, since one split moves the mean by 0.01 or more.
    for name, seed in product(list_tables(SELECTION), range(SELECTION_SPLIT_COUNT)):
        X, y = load_selection_table(name, seed)
        train_size, is_decoy = int(0.7 * len(y)), X.columns.str.startswith("decoy_")
        default_support = first(X[:train_size], y[:train_size]).support
        published_support = first(X[:train_size], y[:train_size], method="published").support
        selected_decoy_count += default_support[is_decoy].sum()
        masks = default_support, published_support, ~is_decoy
        r2_scores.append([compute_holdout_r2(X.loc[:, mask], y, train_size) for mask in masks])
    default_r2, published_r2, all_columns_r2 = np.mean(r2_scores, axis=0)
    assert default_r2 >= (published_r2 + all_columns_r2) / 2
    assert selected_decoy_count <= 0.1 * len(r2_scores)


@pytest.mark.parametrize(
    ("is_binary", "main_effect", "expected"),
    [(False, 0, {11, 22}), (True, 0, {11, 22}), (False, 2, {3, 11, 22})],
    ids=["product", "xor", "product and main effect"],
)
def test_pure_pairwise_interaction_is_selected(is_binary, main_effect, expected):
    def draw_dataset(rng):
        X = rng.uniform(-1, 1, (1000, 25))
        X = np.sign(X) if is_binary else X
        return X, main_effect * X[:, 3] + 2 * X[:, 11] * X[:, 22] + 0.5 * rng.normal(size=1000)

    assert sum(select_indices(X, y) == expected for X, y in draw_datasets(draw_dataset, 5)) >= 4


@pytest.mark.parametrize("seed", range(3))
def test_three_way_interaction_is_selected_when_the_search_exceeds_its_budget(seed):
    """The search cannot afford all triples of 36 columns on all 30,000 rows."""
    rng = np.random.default_rng([78, seed])
    X = rng.choice([-1.0, 1.0], (30_000, 36))
    active = rng.choice(36, 3, replace=False)
    y = 0.15 * X[:, active].prod(axis=1) + rng.normal(size=30_000)
    assert select_indices(X, y) == set(active.tolist())


def test_high_frequency_effect_is_selected_beside_a_stronger_one():
    """Column 1 alone explains a quarter of Var y, and the published method selects it."""
    rng = np.random.default_rng(0)
    X = rng.random((600, 5))
    y = 4 * X[:, 0] + np.sin(70 * X[:, 1]) + 0.1 * rng.normal(size=600)
    assert select_indices(X, y) == {0, 1}


def test_weak_factor_enters_by_a_residual_test_and_has_accurate_importance():
    data, slope = datasets.friedman(2000, 10), 1.5
    result = first(data.X, data.y + slope * data.X[:, 8])
    [step] = [step for step in result.steps if step.action == "add" and step.factors == ("x8",)]
    assert step.p_value <= DEFAULT_ALPHA
    effect_variance = slope**2 / 12
    expected = effect_variance / (data.signal_variance + effect_variance)
    assert result.importance[8] == pytest.approx(expected, rel=0.5)


def test_only_one_of_two_near_duplicate_columns_is_selected():
    draws = draw_datasets(DUPLICATE_SCENARIOS["near_copy"], 20)
    assert sum(select_indices(X, y) in ({0, 1, 2}, {0, 9, 2}) for X, y, _ in draws) >= 16


def test_gross_target_outlier_does_not_mask_active_factors():
    rng = np.random.default_rng(0)
    X = rng.random((2000, 6))
    y = X[:, :3].sum(axis=1) + 0.3 * rng.normal(size=2000)
    y[0] = 1e7
    with pytest.warns(UserWarning, match="variance"):
        assert select_indices(X, y) == {0, 1, 2}


def test_high_cardinality_category_does_not_bias_noise_variance():
    rng = np.random.default_rng(0)
    levels = rng.integers(1000, size=5000)
    y = rng.normal(size=1000)[levels] + 0.5 * rng.normal(size=5000)
    result = first(np.column_stack([levels, rng.random((5000, 2))]), y, categorical=0)
    assert result.selected == ["x0"]
    assert result.noise_variance == pytest.approx(0.25, abs=0.08)


@pytest.mark.parametrize(("country_effect", "expected"), [(1, {"country"}), (0, {"continent"})])
def test_coarsest_sufficient_nested_category_is_selected(country_effect, expected):
    rng = np.random.default_rng(0)
    country = rng.integers(100, size=2000)
    continent = country % 5
    X = pd.DataFrame({"continent": continent, "country": country}).astype("category")
    y = 2 * continent + country_effect * rng.normal(size=100)[country] + rng.normal(size=2000)
    assert select_names(X, y) == expected
