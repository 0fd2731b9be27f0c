import numpy as np
import pytest

from workloads import plasmode, real_tables, scenarios
from workloads.functions import FUNCTIONS
from workloads.held_out_scenarios import HELD_OUT_SCENARIOS

SCENARIOS = [
    *scenarios.BASIC_SCENARIOS.items(),
    *scenarios.EXTENDED_SCENARIOS.items(),
    *scenarios.NULL_SCENARIOS.items(),
    *scenarios.DUPLICATE_SCENARIOS.items(),
    *HELD_OUT_SCENARIOS.items(),
]


@pytest.mark.parametrize("scenario", [pytest.param(value, id=name) for name, value in SCENARIOS])
def test_scenario_is_deterministic_and_its_active_columns_exist(scenario):
    X, y, active = scenario(np.random.default_rng(1))
    assert len(X) == len(y)
    assert active <= set(range(X.shape[1]))
    np.testing.assert_array_equal(y, scenario(np.random.default_rng(1))[1])


@pytest.mark.parametrize("name", FUNCTIONS)
def test_function_is_finite_on_the_unit_cube(name):
    evaluate, input_count = FUNCTIONS[name]
    y = evaluate(np.random.default_rng(0).random((50, input_count)))
    assert y.shape == (50,)
    assert np.isfinite(y).all()


def test_prediction_partitions_are_disjoint():
    tags = real_tables.TUNING, real_tables.VALIDATION, real_tables.HELD_OUT
    names = [name for tag in tags for name in real_tables.list_tables(tag)]
    assert len(names) == len(set(names)) == 32


def test_unknown_tag_is_rejected():
    with pytest.raises(ValueError, match="tag"):
        real_tables.list_tables("tasks")


@pytest.mark.parametrize("name", real_tables.list_tables(real_tables.TASK))
def test_task_has_a_finite_response_that_is_not_a_feature(name):
    X, y = real_tables.load_task(name)
    assert y.shape == (len(X),)
    assert np.isfinite(y).all()
    assert not {real_tables.TABLES[name].response, "rownames"} & set(X.columns)


def test_plasmode_partitions_are_disjoint():
    tuning = set(plasmode.list_partition(plasmode.TUNING_PARTITION))
    held_out = set(plasmode.list_partition(plasmode.HELD_OUT_PARTITION))
    assert tuning
    assert held_out
    assert tuning.isdisjoint(held_out)


@pytest.mark.parametrize("seed", range(len(plasmode.RESPONSE_KINDS)))
def test_plasmode_problem_is_deterministic(seed):
    problem = plasmode.draw_problem(seed)
    assert problem.active <= set(problem.X.columns)
    assert len(problem.X) == len(problem.y) == len(problem.signal)
    np.testing.assert_array_equal(problem.y, plasmode.draw_problem(seed).y)
