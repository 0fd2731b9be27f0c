"""The error of indices from small designs, beside surrogate models and SALib."""

from functools import partial
from itertools import product
from statistics import fmean, geometric_mean

import numpy as np

from benchmarks.cases import make_repeated_case
from benchmarks.markdown import format_duration, format_number
from benchmarks.methods import call_first_py
from benchmarks.peers import sensitivity
from benchmarks.records import filter_cases, get_field
from benchmarks.suites.indices.simulation import (
    NOISE_LEVELS,
    get_true_indices,
    list_functions,
    simulate_runs,
)
from benchmarks.timing import time_call
from workloads.functions import TUNING_FUNCTIONS, get_function

DRAW_COUNTS = {10: 3, 20: 2}  # by runs per input
TOTAL_PEERS = {
    "kriging": sensitivity.estimate_by_kriging,
    "sparse_chaos": sensitivity.estimate_by_sparse_chaos,
}
FIRST_ORDER_PEERS = {
    "rbd_fast": sensitivity.estimate_by_rbd_fast,
    "delta": sensitivity.estimate_by_delta,
}


def estimate_indices(method, X, y):
    """Return the indices that `method` provides, by kind."""
    if method in TOTAL_PEERS:
        return {"total": TOTAL_PEERS[method](X, y)}
    if method in FIRST_ORDER_PEERS:
        return {"first_order": FIRST_ORDER_PEERS[method](X, y)}
    result = call_first_py("sensitivity", X, y)
    return {"total": result.total.values, "first_order": result.first_order.values}


def evaluate_method(name, runs_per_input, noise, method, seed):
    """Return the CPU time of `method`, and its mean squared error for each kind of index."""
    X, y = simulate_runs(
        name, "latin", runs_per_input * get_function(name).input_count, noise, seed
    )
    timing = time_call(estimate_indices, method, X, y)
    truth = get_true_indices(name)
    errors = {kind: np.mean((values - truth[kind]) ** 2) for kind, values in timing.result.items()}
    return {"seconds": timing.cpu_seconds} | errors


def summarize_outcomes(outcomes):
    """Return the mean time, and the RMSE of each kind of index."""
    means = {key: fmean(outcome[key] for outcome in outcomes) for key in outcomes[0]}
    return {key: mean if key == "seconds" else mean**0.5 for key, mean in means.items()}


def make_cases(quick):
    methods = "default", *TOTAL_PEERS, *FIRST_ORDER_PEERS
    return {
        f"{runs_per_input}/{noise}/{name}": make_repeated_case(
            partial(evaluate_method, name, runs_per_input, noise),
            dict.fromkeys(methods, DRAW_COUNTS[runs_per_input]),
            summarize_outcomes,
        )
        for runs_per_input, noise, name in product(DRAW_COUNTS, NOISE_LEVELS, list_functions(quick))
    }


def format_error_ratio(cases, peer, kind):
    """Format the geometric mean, over `cases`, of the default's RMSE divided by that of `peer`."""
    ratios = [
        case["default"][kind] / case[peer][kind]
        for case in cases
        if {"default", peer} <= case.keys()
    ]
    return format_number(geometric_mean(ratios) if ratios else None, ".2f")


def format_total_time(cases, method):
    return format_duration(sum(get_field(case, method) or 0 for case in cases) or None)


def group_cases(records, noise):
    """Return lists of the cases at `noise`: all, by runs per input, and by kind of function."""
    by_runs = {runs: filter_cases(records, f"{runs}/{noise}") for runs in DRAW_COUNTS}
    named_cases = [item for cases in by_runs.values() for item in cases.items()]
    return {
        "all": [case for _, case in named_cases],
        **{f"{runs} runs per input": list(cases.values()) for runs, cases in by_runs.items()},
        "named functions": [case for name, case in named_cases if name in TUNING_FUNCTIONS],
        "random functions": [case for name, case in named_cases if name not in TUNING_FUNCTIONS],
    }


def tabulate_ratios(records):
    for noise in NOISE_LEVELS:
        for label, cases in group_cases(records, noise).items():
            if cases:
                yield {
                    "noise": noise,
                    "cases": label,
                    "total: default / kriging": format_error_ratio(cases, "kriging", "total"),
                    "/ sparse chaos": format_error_ratio(cases, "sparse_chaos", "total"),
                    "first-order: / RBD-FAST": format_error_ratio(cases, "rbd_fast", "first_order"),
                    "/ delta": format_error_ratio(cases, "delta", "first_order"),
                    "time: default": format_total_time(cases, "default"),
                    "kriging": format_total_time(cases, "kriging"),
                    "sparse chaos": format_total_time(cases, "sparse_chaos"),
                }


def tabulate_named_functions(records):
    """Yield the RMSE of the total indices of each named function, on the smallest design."""
    for name in TUNING_FUNCTIONS:
        row = {"function": name}
        for noise, method in product(NOISE_LEVELS, ("default", *TOTAL_PEERS)):
            case = records.get(f"{min(DRAW_COUNTS)}/{noise}/{name}", {})
            heading = f"{method}, noisy" if noise else method
            row[heading] = format_number(get_field(case, method, "total"), ".4f")
        yield row


TABLES = {"few_runs": tabulate_ratios, "few_runs_named": tabulate_named_functions}
