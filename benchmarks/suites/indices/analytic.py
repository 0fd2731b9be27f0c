"""The error of the default's indices, and the coverage of its intervals, against exact values."""

from functools import partial
from itertools import product
from statistics import geometric_mean

import numpy as np

from benchmarks.cases import average_outcomes, make_repeated_case
from benchmarks.markdown import format_number
from benchmarks.methods import call_first_py
from benchmarks.peers.pyfirst import call_pyfirst_exactly
from benchmarks.records import average_field, filter_cases, group_by_method
from workloads.functions import ANALYTIC_DATASETS
from workloads.seeding import make_rng

# For each estimate, first_py's function and the data set's attribute that holds the true value.
ESTIMATES = {
    "total": ("total_sobol", "total"),
    "first_order": ("first_order_sobol", "first_order"),
    "shapley": ("shapley_effects", "shapley"),
    "importance": ("first", "total"),
}
ERROR_METHODS = "total", "pyfirst", "first_order", "shapley"
NOISE_RATIOS = 0.01, 0.1, 0.5  # the noise variance divided by the signal variance
COVERAGE_NOISE_RATIO = 0.1
INERT_COUNT = 5
# Draws for each row count. Every method gets the same draws.
ERROR_DRAW_COUNTS = {1000: 15, 10_000: 4}
COVERAGE_DRAW_COUNTS = {300: 50, 1000: 50, 10_000: 25}
QUICK_DRAW_COUNTS = {300: 1}


def draw_dataset(name, row_count, noise_ratio, inert_count, seed):
    """Return a data set, and its X followed by `inert_count` independent columns."""
    rng = make_rng(f"{name} {row_count} {noise_ratio}", seed)
    generate = ANALYTIC_DATASETS[name]
    noise = np.sqrt(noise_ratio * generate(1).signal_variance)
    dataset = generate(row_count, noise=noise, random_state=rng)
    return dataset, np.hstack([dataset.X, rng.random((row_count, inert_count))])


def compute_squared_error(name, row_count, noise_ratio, inert_count, method, seed):
    dataset, X = draw_dataset(name, row_count, noise_ratio, inert_count, seed)
    if method == "pyfirst":
        values = call_pyfirst_exactly("total_sobol", X, dataset.y)
        truth = dataset.total
    else:
        function_name, attribute = ESTIMATES[method]
        values = call_first_py(function_name, X, dataset.y).values
        truth = getattr(dataset, attribute)
    return np.mean((values - np.pad(truth, (0, inert_count))) ** 2)


def summarize_errors(squared_errors):
    return {"rmse": float(np.sqrt(np.mean(squared_errors)))}


def evaluate_intervals(name, row_count, method, seed):
    """Return coverage and width over the active factors. Inert ones would inflate coverage."""
    dataset, X = draw_dataset(name, row_count, COVERAGE_NOISE_RATIO, INERT_COUNT, seed)
    function_name, attribute = ESTIMATES[method]
    active = list(dataset.active)
    result = call_first_py(function_name, X, dataset.y)
    low, high = (bound[active] for bound in result.confidence_interval(0.95))
    truth = getattr(dataset, attribute)[active]
    return {"coverage": np.mean((low <= truth) & (truth <= high)), "width": np.mean(high - low)}


def make_cases(quick):
    names = ["Ishigami"] if quick else ANALYTIC_DATASETS
    noise_ratios = [COVERAGE_NOISE_RATIO] if quick else NOISE_RATIOS
    cases = {}
    draw_counts = QUICK_DRAW_COUNTS if quick else ERROR_DRAW_COUNTS
    for name, row_count, inert_count, ratio in product(
        names, draw_counts, (0, INERT_COUNT), noise_ratios
    ):
        case_name = f"error/{name}/{row_count:,} rows/{inert_count} inert/noise {ratio}"
        cases[case_name] = make_repeated_case(
            partial(compute_squared_error, name, row_count, ratio, inert_count),
            dict.fromkeys(ERROR_METHODS, draw_counts[row_count]),
            summarize_errors,
        )
    draw_counts = QUICK_DRAW_COUNTS if quick else COVERAGE_DRAW_COUNTS
    for row_count, name in product(draw_counts, names):
        cases[f"coverage/{row_count:,} rows/{name}"] = make_repeated_case(
            partial(evaluate_intervals, name, row_count),
            dict.fromkeys(ESTIMATES, draw_counts[row_count]),
            average_outcomes,
        )
    return cases


def group_by_name_part(cases):
    """Return all `cases`, and then the subset for each "/"-separated part of their names."""
    parts = {name: name.split("/") for name in cases}
    labels = dict.fromkeys(part for level in zip(*parts.values(), strict=True) for part in level)
    return {"all": cases} | {
        label: {name: case for name, case in cases.items() if label in parts[name]}
        for label in labels
    }


def tabulate_errors(records):
    """Yield geometric means, over cases, of the RMSE and of its ratio to pyfirst's."""
    for label, cases in group_by_name_part(filter_cases(records, "error")).items():
        if not cases:
            continue
        ratios = [
            case["total"]["rmse"] / case["pyfirst"]["rmse"]
            for case in cases.values()
            if {"total", "pyfirst"} <= case.keys()
        ]
        row = {
            "cases": f"{label} ({len(cases)})",
            "total / pyfirst": format_number(geometric_mean(ratios) if ratios else None, ".2f"),
        }
        for method, group in group_by_method(cases).items():
            row[method] = f"{geometric_mean(record['rmse'] for record in group):.4f}"
        yield row


def tabulate_coverage(records):
    coverage_cases = filter_cases(records, "coverage")
    for size in dict.fromkeys(name.partition("/")[0] for name in coverage_cases):
        for label, cases in group_by_name_part(filter_cases(coverage_cases, size)).items():
            row = {"size": size, "function": label}
            for method, group in group_by_method(cases).items():
                row["draws"] = sum(record["draws"] for record in group)
                row[method] = f"{average_field(group, 'coverage'):.0%}"
            yield row


TABLES = {"index_error": tabulate_errors, "coverage": tabulate_coverage}
