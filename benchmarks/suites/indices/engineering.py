"""Total indices of engineering models with stated distributions, beside other surrogates."""

import warnings
from functools import cache, partial
from statistics import fmean, geometric_mean

import numpy as np

from benchmarks.cases import make_repeated_case
from benchmarks.markdown import format_duration, format_number
from benchmarks.methods import call_first_py
from benchmarks.records import get_field
from benchmarks.suites.indices.surrogates import TOTAL_PEERS
from benchmarks.timing import time_call
from workloads.engineering import HELD_OUT_MODELS, MODELS, TUNING_MODELS, compute_true_totals

RUNS_PER_INPUT = 20
DRAW_COUNT = 4
# Kriging takes minutes on this model, and the sparse chaos is not run on it.
SLOW_MODEL = "sparse_hundred"
# This is added to each error before dividing, since smaller differences matter to nobody.
ERROR_OFFSET = 0.002
MODEL_GROUPS = {"all": MODELS, "tuned on": TUNING_MODELS, "held out": HELD_OUT_MODELS}


def list_models(quick):
    return ["beam"] if quick else list(MODELS)


def analyze_runs(function, name, X, y, seed):
    """Call the public `function` for the model `name`. `seed` varies the integration points."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*of the variance of")  # A few runs can dominate y.
        distributions = MODELS[name].distributions
        return call_first_py(function, X, y, distributions=distributions, random_state=seed)


@cache
def load_surrogate_kernels():
    """Run a small analysis once in each process, so that no timed call loads or compiles code."""
    analyze_runs("total_sobol", "beam", *MODELS["beam"].draw_runs(20, 0), 0)


def evaluate_method(name, method, seed):
    """Return the CPU time of `method`, and its largest error in a total index."""
    model = MODELS[name]
    X, y = model.draw_runs(RUNS_PER_INPUT * len(model.distributions), seed)
    if method in TOTAL_PEERS:
        timing = time_call(TOTAL_PEERS[method], X, y, model.distributions)
    else:
        load_surrogate_kernels()
        timing = time_call(lambda: analyze_runs("total_sobol", name, X, y, seed).values)
    return timing.cpu_seconds, np.abs(timing.result - compute_true_totals(name)).max()


def summarize_outcomes(outcomes):
    return dict(zip(("seconds", "error"), map(fmean, zip(*outcomes, strict=True)), strict=True))


def make_cases(quick):
    return {
        name: make_repeated_case(
            partial(evaluate_method, name),
            {"default": 1, "kriging": 1}
            if name == SLOW_MODEL
            else dict.fromkeys(("default", *TOTAL_PEERS), DRAW_COUNT),
            summarize_outcomes,
        )
        for name in list_models(quick)
    }


def compute_error_ratio(case, peer):
    return (case["default"]["error"] + ERROR_OFFSET) / (case[peer]["error"] + ERROR_OFFSET)


def tabulate_ratios(records):
    for label, names in MODEL_GROUPS.items():
        row = {"models": label}
        for peer in TOTAL_PEERS:
            cases = [records[n] for n in names if {"default", peer} <= records.get(n, {}).keys()]
            ratios = [compute_error_ratio(case, peer) for case in cases]
            row[f"error / {peer}"] = format_number(
                geometric_mean(ratios) if ratios else None, ".2f"
            )
        for method in "default", *TOTAL_PEERS:
            seconds = sum(get_field(records.get(name, {}), method) or 0 for name in names)
            row[f"time: {method}"] = format_duration(seconds or None)
        yield row


def tabulate_models(records):
    for name, case in records.items():
        row = {"model": name, "inputs": len(MODELS[name].distributions)}
        for method in "default", *TOTAL_PEERS:
            row[method] = format_number(get_field(case, method, "error"), ".4f")
        ratios = [
            compute_error_ratio(case, p) for p in TOTAL_PEERS if {"default", p} <= case.keys()
        ]
        row["/ better peer"] = format_number(max(ratios, default=None), ".2f")
        for method in "default", "kriging":
            row[f"time: {method}"] = format_duration(get_field(case, method))
        yield row


TABLES = {"engineering": tabulate_ratios, "engineering_models": tabulate_models}
