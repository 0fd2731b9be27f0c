"""The coverage and width of 95% intervals on engineering models, with stated distributions."""

from functools import partial
from itertools import product

import numpy as np

from benchmarks.cases import make_repeated_case
from benchmarks.suites.indices.engineering import analyze_runs, list_models
from workloads.engineering import MODELS, compute_true_totals

DRAW_COUNTS = {20: 32, 100: 12, 1000: 6}  # by runs per input
# The true indices are Monte Carlo estimates, with errors of about this size.
TRUTH_TOLERANCE = 1e-4


def evaluate_intervals(name, runs_per_input, method, seed):
    """Return the absolute error and the half-width of each total index."""
    model = MODELS[name]
    X, y = model.draw_runs(runs_per_input * len(model.distributions), seed)
    result = analyze_runs("total_sobol", name, X, y, seed)
    errors = np.abs(result.values - compute_true_totals(name))
    return np.array([errors, result.confidence_interval()[1] - result.values])


def summarize_outcomes(outcomes):
    errors, half_widths = np.hstack(outcomes)
    return {
        "coverage": float(np.mean(errors <= half_widths + TRUTH_TOLERANCE)),
        "rmse": float(np.sqrt(np.mean(errors**2))),
        "half_width": float(np.median(half_widths)),
    }


def make_cases(quick):
    sizes = [min(DRAW_COUNTS)] if quick else DRAW_COUNTS
    return {
        f"{runs_per_input}/{name}": make_repeated_case(
            partial(evaluate_intervals, name, runs_per_input),
            {"default": DRAW_COUNTS[runs_per_input]},
            summarize_outcomes,
        )
        for runs_per_input, name in product(sizes, list_models(quick))
    }


def format_cell(case):
    if not case:
        return "-"
    record = case["default"]
    return f"{record['coverage']:.0%}, {record['half_width'] / record['rmse']:.1f}"


def tabulate_coverage(records):
    for name in MODELS:
        yield {"model": name} | {
            f"{size:,} runs per input": format_cell(records.get(f"{size}/{name}"))
            for size in DRAW_COUNTS
        }


TABLES = {"engineering_coverage": tabulate_coverage}
