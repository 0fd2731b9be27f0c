"""The default's selections with each hyperparameter of its search at a value that disables it."""

import sys
import warnings
from contextlib import ExitStack
from math import inf
from unittest.mock import patch

import pandas as pd

from benchmarks.cases import make_repeated_case, sum_outcomes
from benchmarks.methods import call_first_py
from benchmarks.timing import time_call
from first_py._model import hyperparameters
from workloads import plasmode
from workloads.families import draw_problem

DRAW_COUNT = 200
# The sources of hard problems, which the draws take in turn. None stands for real columns.
SOURCES = (
    *(None, "correlated", "few_rows", "derived", "mixture"),
    *(None, "spread", "rules", "exact", "level_proxies"),
)
NEUTRAL_VALUES = {
    "CORRELATED_COLUMN_WEIGHT": 0,
    "ALPHA_TO_ENTER": 0.01,
    "LENIENT_ROW_COUNT": 10**9,
    "SAFE_P_VALUE_RATIO": 1e100,
    "MAX_GAIN_LOSS": 1,
    "P_VALUE_TO_SKIP_REFIT": 1,
    "MIN_GAIN_TO_REFIT": 0,
    "DOUBLE_SELECTION_NOISE_RATIO": inf,
    "HUBER_SCALE": 1e6,
    "MAX_ROBUST_SANDWICH_ROWS": 0,
    "MIN_LEVEL_Z_SCORE": inf,
    "MIN_CELL_Z_SCORE": inf,
    "HYPOTHESES_PER_COLUMN": 1,
    "LEVERAGE_PENALTY": 0,
    "MIN_CANDIDATES_PER_ROUND": 1,
    "FORWARD_TOLERANCE": 0.002,
    "MAX_FACTORS_ALWAYS_REFITTED": 0,
    "INTERACTION_REPEAT_FRACTION": 0,
    "MAX_RAW_VALUE_COLUMNS": 0,
    "MIN_REPLACEMENT_GAIN": inf,
    "MAX_LOGISTIC_NOISE_RATIO": 0,
    "MIN_LINK_SKEWNESS": inf,
    "SCORE_TEST_WEIGHT": 0,
}


def override_hyperparameter(name, value):
    """Return a context in which every module of first_py that imports `name` sees `value`."""
    stack, default = ExitStack(), getattr(hyperparameters, name)
    for module_name, module in list(sys.modules.items()):
        if module_name.startswith("first_py.") and vars(module).get(name) is default:
            stack.enter_context(patch.object(module, name, value))
    return stack


def draw_data(seed):
    """Return X, y, and the names of the active columns."""
    if (family := SOURCES[seed % len(SOURCES)]) is None:
        # The remainder of its seed chooses the kind of y, so those seeds must be consecutive.
        problem = plasmode.draw_problem(seed // 5, plasmode.TUNING_PARTITION)
        return problem.X, problem.y, problem.active
    problem = draw_problem(family, seed)
    X = pd.DataFrame(problem.X).rename(columns=str)
    return X, problem.y, set(X.columns[sorted(problem.active)])


def run_draw(method, seed):
    X, y, active = draw_data(seed)

    def select_factors():
        with warnings.catch_warnings(action="ignore"):
            return set(call_first_py("first", X, y).selected)

    reference = select_factors()  # It also warms the caches, for the timed calls.
    timings = {"default": time_call(select_factors)}
    for name, value in NEUTRAL_VALUES.items():
        with override_hyperparameter(name, value):
            timings[name] = time_call(select_factors)
    return {
        f"{name}/{field}": value
        for name, timing in timings.items()
        for field, value in {
            "changed_runs": timing.result != reference,
            "false_factors": len(timing.result - active),
            "true_factors": len(timing.result & active),
            "seconds": timing.cpu_seconds,
        }.items()
    }


def make_cases(quick):
    return {"mixed": make_repeated_case(run_draw, {"default": DRAW_COUNT}, sum_outcomes)}


def tabulate_changes(records):
    for case in records.values():
        totals = case["default"]
        for name, value in NEUTRAL_VALUES.items():
            yield {
                "hyperparameter": f"`{name}`",
                "set to": f"{value:g}",
                "runs changed": str(totals[f"{name}/changed_runs"]),
                **{
                    field.replace(
                        "_", " "
                    ): f"{totals[f'{name}/{field}'] - totals[f'default/{field}']:+}"
                    for field in ("false_factors", "true_factors")
                },
                "time": f"{totals[f'{name}/seconds'] / totals['default/seconds']:.2f}×",
            }


TABLES = {"hyperparameters": tabulate_changes}
