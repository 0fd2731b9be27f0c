"""The coverage and width of the 95% intervals of `sensitivity`, on the test functions."""

from functools import partial
from itertools import product
from statistics import median

import numpy as np

from benchmarks.cases import make_repeated_case
from benchmarks.markdown import format_number
from benchmarks.methods import call_first_py
from benchmarks.records import filter_cases, group_by_method
from benchmarks.suites.indices.simulation import (
    NOISE_LEVELS,
    get_true_indices,
    list_functions,
    simulate_runs,
)
from workloads.functions import get_function

DRAW_COUNTS = {10: 6, 30: 4, 100: 2, 1000: 2}  # by runs per input
ALTERNATING_DESIGNS = "latin", "random"
MIN_LARGE_INDEX = 0.02  # Smaller indices are easy to cover, and inflate the coverage.
# This function has a column of its own, so it gets three times the draws on small designs.
HARDEST_FUNCTION = "robot_arm"


def evaluate_intervals(name, runs_per_input, noise, method, seed):
    """Return rows of true values, absolute errors and half-widths, with a column for each index."""
    row_count = runs_per_input * get_function(name).input_count
    X, y = simulate_runs(name, ALTERNATING_DESIGNS[seed % 2], row_count, noise, seed)
    result = call_first_py("sensitivity", X, y)
    blocks = []
    for indices in result.total, result.first_order:
        truth = get_true_indices(name)[indices.kind]
        _, high = indices.confidence_interval()
        blocks.append([truth, np.abs(indices.values - truth), high - indices.values])
    return np.hstack(blocks)


def summarize_outcomes(outcomes):
    truth, errors, half_widths = np.hstack(outcomes)
    is_covered = errors <= half_widths
    is_large = truth > MIN_LARGE_INDEX
    return {
        "indices": len(truth),
        "covered": int(is_covered.sum()),
        "large": int(is_large.sum()),
        "large_covered": int(is_covered[is_large].sum()),
        "rmse": float(np.sqrt(np.mean(errors**2))),
        "half_width": float(np.median(half_widths)),
    }


def make_cases(quick):
    cases = {}
    sizes = [min(DRAW_COUNTS)] if quick else DRAW_COUNTS
    for runs_per_input, noise, name in product(sizes, NOISE_LEVELS, list_functions(quick)):
        draw_count = DRAW_COUNTS[runs_per_input]
        if name == HARDEST_FUNCTION and runs_per_input < max(DRAW_COUNTS):
            draw_count *= 3
        cases[f"{runs_per_input}/{noise}/{name}"] = make_repeated_case(
            partial(evaluate_intervals, name, runs_per_input, noise),
            {"default": draw_count},
            summarize_outcomes,
        )
    return cases


def format_coverage(group, covered_key="covered", total_key="indices"):
    total = sum(record[total_key] for record in group)
    covered = sum(record[covered_key] for record in group)
    return format_number(covered / total if total else None, ".0%")


def tabulate_coverage(records):
    for runs_per_input, noise in product(DRAW_COUNTS, NOISE_LEVELS):
        cases = filter_cases(records, f"{runs_per_input}/{noise}")
        group = group_by_method(cases)["default"]
        if not group:
            continue
        pooled_rmse = np.sqrt(np.mean([record["rmse"] ** 2 for record in group]))
        half_width = median(record["half_width"] for record in group)
        relative_half_width = median(record["half_width"] / record["rmse"] for record in group)
        yield {
            "runs per input": f"{runs_per_input:,}",
            "noise": noise,
            "coverage": format_coverage(group),
            f"of indices above {MIN_LARGE_INDEX}": format_coverage(group, "large_covered", "large"),
            HARDEST_FUNCTION: format_coverage(cases.get(HARDEST_FUNCTION, {}).values()),
            "pooled RMSE": f"{pooled_rmse:.4f}",
            "half-width / pooled RMSE": f"{half_width / pooled_rmse:.1f}",
            "half-width / function's RMSE": f"{relative_half_width:.1f}",
        }


TABLES = {"simulator_coverage": tabulate_coverage}
