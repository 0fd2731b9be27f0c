"""Doubling a design by `suggest_runs` or at random, and the coverage of predictive intervals."""

from functools import partial
from statistics import geometric_mean

import numpy as np

from benchmarks.cases import average_outcomes, make_repeated_case
from benchmarks.markdown import format_number
from benchmarks.suites.indices.engineering import (
    ERROR_OFFSET,
    MODEL_GROUPS,
    SLOW_MODEL,
    analyze_runs,
    list_models,
)
from workloads.engineering import MODELS, compute_true_totals

INITIAL_RUNS_PER_INPUT = 10
DRAW_COUNT = 4
TEST_RUN_COUNT = 2000
# Predictions have single precision, and a standard deviation of 0 where y is clipped.
ROUNDING_TOLERANCE = 1e-5


def evaluate_doubling(name, method, seed):
    """Return the largest error in a total index after each way of doubling a Latin hypercube.

    Coverage is that of new runs by the 95% predictive intervals of the randomly doubled design.
    """
    model, rng = MODELS[name], np.random.default_rng([seed, 1])
    X, y = model.draw_runs(INITIAL_RUNS_PER_INPUT * len(model.distributions), seed)
    added_runs = {
        "suggested": analyze_runs("sensitivity", name, X, y, seed).suggest_runs(len(X)),
        "random": model.transform_points(rng.random(X.shape)),
    }
    outcome = {}
    for label, added in added_runs.items():
        runs = np.vstack([X, added])
        result = analyze_runs("sensitivity", name, runs, model.evaluate(runs), seed)
        outcome[label] = float(np.abs(result.total.values - compute_true_totals(name)).max())
    X_test, y_test = model.draw_runs(TEST_RUN_COUNT, rng)
    predictions, stds = result.model.predict(X_test, return_std=True)
    half_widths = 1.96 * stds + ROUNDING_TOLERANCE * y_test.std()
    return outcome | {"coverage": float(np.mean(np.abs(predictions - y_test) <= half_widths))}


def make_cases(quick):
    return {
        name: make_repeated_case(
            partial(evaluate_doubling, name), {"default": DRAW_COUNT}, average_outcomes
        )
        for name in list_models(quick)
        if name != SLOW_MODEL
    }


def tabulate_doubling(records):
    for label, names in MODEL_GROUPS.items():
        if not (cases := [records[name]["default"] for name in names if name in records]):
            continue
        ratios, offset_ratios = (
            [(case["suggested"] + offset) / (case["random"] + offset) for case in cases]
            for offset in (0, ERROR_OFFSET)
        )
        coverages = [case["coverage"] for case in cases]
        yield {
            "models": label,
            "error: suggested / random": format_number(geometric_mean(ratios), ".2f"),
            f"adding {ERROR_OFFSET}": format_number(geometric_mean(offset_ratios), ".2f"),
            "worst, adding that": format_number(max(offset_ratios), ".2f"),
            "predictive coverage": f"{np.mean(coverages):.0%}",
            "lowest": f"{min(coverages):.0%}",
        }


TABLES = {"sequential_design": tabulate_doubling}
