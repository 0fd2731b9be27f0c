"""The default on spatial fields, with and without `coordinates`."""

import warnings
from functools import partial

from benchmarks.cases import average_outcomes, make_repeated_case
from benchmarks.methods import compute_support
from workloads.dependent_rows import draw_spatial_table
from workloads.seeding import make_rng

DRAW_COUNTS = {"coordinates": 40, "independent": 10}
SCENARIOS = {
    "smooth": {},
    "long_range": {"length_scale": 0.3},
    "short_range": {"length_scale": 0.07},
    "rough": {"length_scale": 0.3, "is_rough": True},
    "noisy": {"length_scale": 0.2, "noise": 1.0},
}


def evaluate_selection(name, method, seed):
    locations, X, y = draw_spatial_table(make_rng(name, seed), **SCENARIOS[name])
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        support = compute_support(X, y, coordinates=locations if method == "coordinates" else None)
    return {"false_positive_rate": support[1:].any(), "power": support[0]}


def make_cases(quick):
    return {
        name: make_repeated_case(partial(evaluate_selection, name), DRAW_COUNTS, average_outcomes)
        for name in list(SCENARIOS)[: 1 if quick else None]
    }


def tabulate_error_rates(records):
    for name, case in records.items():
        for method, record in case.items():
            yield {
                "fields": name.replace("_", " "),
                "call": method,
                "draws": record["draws"],
                "FWER": f"{record['false_positive_rate']:.1%}",
                "power": f"{record['power']:.0%}",
            }


TABLES = {"space": tabulate_error_rates}
