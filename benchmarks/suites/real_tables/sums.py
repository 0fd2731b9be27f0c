"""The default on real X with a y that is linear in the raw values, beside a search of ranks."""

import warnings
from contextlib import nullcontext
from dataclasses import replace
from functools import partial

from benchmarks.cases import average_outcomes, make_repeated_case
from benchmarks.methods import call_first_py
from benchmarks.suites.selection.hyperparameters import override_hyperparameter
from workloads import plasmode

DRAW_COUNTS = {"default": 100, "ranks only": 100}
NOISE_LEVELS = 0.0, 0.1, 0.3, 1.0
LARGE_ERROR = 0.05


def draw_sum(noise_level, seed):
    return plasmode.draw_sum_problem(seed, noise_level, plasmode.HELD_OUT_PARTITION)


def draw_classes(seed):
    """Return the problem whose y is whether a sum exceeds its mean."""
    problem = draw_sum(0, seed)
    classes = (problem.signal > problem.signal.mean()) * 1.0
    return replace(problem, y=classes, signal=classes)


def run_draw(draw_problem, method, seed):
    problem = draw_problem(seed)
    is_default = method == "default"
    context = nullcontext() if is_default else override_hyperparameter("MAX_RAW_VALUE_COLUMNS", 0)
    with context, warnings.catch_warnings(action="ignore"):
        result = call_first_py("first", problem.X, problem.y)
    sets = [{name, *others} for name, others in result.equivalent_factors.items()]
    explained = 1 - (problem.y - problem.signal).var() / problem.y.var()
    return {
        "false_set_rate": any(problem.active.isdisjoint(members) for members in sets),
        "recall": len(problem.active & set().union(*sets)) / len(problem.active),
        "large_error_rate": abs(result.explained_variance - explained) > LARGE_ERROR,
    }


def make_cases(quick):
    draws = {f"{level:g}": partial(draw_sum, level) for level in NOISE_LEVELS}
    draws["0, cut into two classes"] = draw_classes
    return {
        name: make_repeated_case(partial(run_draw, draw), DRAW_COUNTS, average_outcomes)
        for name, draw in list(draws.items())[: 1 if quick else None]
    }


def tabulate_rates(records):
    for level, case in records.items():
        for method, record in case.items():
            yield {
                "noise SD / signal SD": level,
                "search": method,
                "runs with a false set": f"{record['false_set_rate']:.0%}",
                "recall": f"{record['recall']:.1%}",
                f"explained is off by over {LARGE_ERROR}": f"{record['large_error_rate']:.0%}",
            }


TABLES = {"sums": tabulate_rates}
