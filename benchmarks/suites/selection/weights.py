"""The default with sample weights: its error rate and power, and the population's importances."""

import warnings
from functools import partial

import numpy as np

from benchmarks.cases import average_outcomes, make_repeated_case
from benchmarks.markdown import format_number
from benchmarks.methods import call_first_py, compute_support
from benchmarks.records import filter_cases
from workloads.seeding import make_rng
from workloads.weighted import POPULATION_IMPORTANCE, WEIGHTED_SCENARIOS, draw_biased_sample

LEVEL_DRAW_COUNTS = {"weighted": 400}
BIASED_DRAW_COUNTS = {"weighted": 40, "unweighted": 40}
FIRST_BIASED_SEED = 100  # The tests use lower seeds.


def evaluate_selection(name, method, seed):
    X, y, options = WEIGHTED_SCENARIOS[name](make_rng(name, seed))
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        support = compute_support(X, y, **options)
    return {"false_positive_rate": support[1:].any(), "power": support[0]}


def evaluate_importances(biased_by, method, seed):
    X, y, weights = draw_biased_sample(biased_by, FIRST_BIASED_SEED + seed)
    result = call_first_py("first", X, y, sample_weight=weights if method == "weighted" else None)
    is_active = POPULATION_IMPORTANCE > 0
    truth = POPULATION_IMPORTANCE[is_active]
    low, high = (bound[is_active] for bound in result.confidence_interval())
    return {
        "error": np.abs(result.importance[is_active] - truth).mean(),
        "coverage": np.mean((low <= truth) & (truth <= high)),
    }


def make_cases(quick):
    cases = {}
    for name in WEIGHTED_SCENARIOS:
        experiment = partial(evaluate_selection, name)
        cases[f"level/{name}"] = make_repeated_case(experiment, LEVEL_DRAW_COUNTS, average_outcomes)
    for biased_by in "x", "y":
        experiment = partial(evaluate_importances, biased_by)
        cases[f"biased/{biased_by}"] = make_repeated_case(
            experiment, BIASED_DRAW_COUNTS, average_outcomes
        )
    return cases


def tabulate_error_rates(records):
    for name, case in filter_cases(records, "level").items():
        record = case["weighted"]
        yield {
            "problem": name.replace("_", " "),
            "draws": record["draws"],
            "runs with a false positive": f"{record['false_positive_rate']:.1%}",
            "power": f"{record['power']:.0%}",
        }


def tabulate_importances(records):
    for biased_by, case in filter_cases(records, "biased").items():
        for method, record in case.items():
            yield {
                "sampling depends on": biased_by,
                "call": method,
                "mean absolute error": format_number(record["error"]),
                "coverage": f"{record['coverage']:.0%}",
            }


TABLES = {"weights-level": tabulate_error_rates, "weights-biased": tabulate_importances}
