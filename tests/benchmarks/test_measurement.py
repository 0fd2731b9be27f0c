from functools import partial

import numpy as np

from benchmarks import timing
from benchmarks.cases import Settings, make_repeated_case
from benchmarks.isolation import run_in_subprocess
from benchmarks.suites.scale.cluster import compute_makespan
from benchmarks.suites.scale.memory import measure_call
from benchmarks.suites.scale.task_profiles import profile_maps
from first_py import first, stability
from workloads.timing_tables import make_friedman


def test_timed_calls_are_interleaved(monkeypatch):
    monkeypatch.setattr(timing, "MAX_REPEATS", 2)
    monkeypatch.setattr(timing, "TIME_BUDGET_SECONDS", np.inf)
    order = []
    records = timing.time_calls({name: partial(order.append, name) for name in "ab"})
    assert order == ["a", "b", "a", "b"]
    assert records["a"]["repeats"] == 2


def test_exact_function_supplies_the_recorded_result():
    case = timing.make_timed_case(
        partial(make_friedman, 20, 5),
        {"peer": lambda X, y: "timed", "other": lambda X, y: "timed"},
        describe=lambda result: {"result": result},
        exact_functions={"peer": lambda X, y: "exact"},
    )
    records = case.run(["peer", "other"], Settings(quick=True))
    assert [record["result"] for record in records.values()] == ["exact", "timed"]


def test_repeated_case_caps_draws_for_each_method():
    case = make_repeated_case(
        lambda method, seed: seed, {"fast": 9, "slow": 2}, lambda seeds: {"seeds": seeds}
    )
    assert case.run(["fast", "slow"], Settings(max_draws=3, worker_count=1)) == {
        "fast": {"draws": 3, "seeds": [0, 1, 2]},
        "slow": {"draws": 2, "seeds": [0, 1]},
    }


def test_subprocess_reports_result_and_added_memory():
    record = run_in_subprocess(measure_call, shape=(500, 8), method="default", quick=True)
    assert {"0", "1", "3"} <= record["importance"].keys()
    assert record["added_mb"] < 50  # The interpreter and its imports, over 100 MB, are excluded.


def test_profile_splits_work_by_worker_count():
    call = partial(first, *make_friedman(5000, 8), method="published")
    serial_count, parallel_count = (
        sum(map(len, profile_maps(call, worker_count).task_seconds)) for worker_count in (1, 64)
    )
    assert parallel_count > serial_count > 0


def test_profile_does_not_count_nested_maps():
    call = partial(stability, *make_friedman(500, 6), n_subsamples=4, method="published")
    profile = profile_maps(call, 64)
    assert list(map(len, profile.task_seconds)) == [4]


def test_makespan_assigns_each_task_to_the_first_idle_worker():
    assert compute_makespan([3, 1, 1, 2], worker_count=2) == 4
