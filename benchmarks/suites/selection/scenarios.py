"""How often each selector recovers exactly the active factors of the tuning scenarios."""

from functools import partial

import numpy as np

from benchmarks.cases import average_outcomes, make_repeated_case
from benchmarks.markdown import format_draw_counts, format_duration, format_number
from benchmarks.peers.encoding import has_class_labels
from benchmarks.peers.selectors import SELECTORS
from benchmarks.records import average_field, filter_cases, group_by_method
from workloads import scenarios
from workloads.seeding import make_rng

DRAW_COUNT = 50
NULL_DRAW_COUNT = 500  # A false positive rate near 1% needs more draws.
FIRST_METHODS = "default", "published", "pyfirst"
# Each quick case, with its methods. One case is enough to run the slow peers.
QUICK_METHODS = {
    "basic/80_rows": SELECTORS,
    "extended/categoricals": ["default", "stepwise"],
    "null/normal": ["default"],
    "duplicates/near_copy": FIRST_METHODS,
}


def evaluate_recovery(name, scenario, method, seed):
    X, y, active = scenario(make_rng(name, seed))
    timing = SELECTORS[method].time_selection(X, y)
    selected = set(np.flatnonzero(timing.result).tolist())
    outcome = {"seconds": timing.seconds}
    if name == "near_copy":
        original, copy = scenarios.NEAR_COPY_COLUMNS
        outcome["exactly_one_copy"] = (original in selected) != (copy in selected)
        if copy in selected and original not in selected:
            selected ^= {original, copy}
    return outcome | {
        "exact": selected == active,
        "false_negatives": len(active - selected),
        "false_positives": len(selected - active),
    }


def make_recovery_case(name, scenario, draw_count=DRAW_COUNT, methods=SELECTORS):
    """Return a case of those `methods` that support the response of `scenario`."""
    _, y, _ = scenario(make_rng(name, 0))
    draw_counts = {
        method: min(draw_count, SELECTORS[method].max_draws)
        for method in methods
        if SELECTORS[method].supports_multiclass or not has_class_labels(y)
    }
    return make_repeated_case(
        partial(evaluate_recovery, name, scenario), draw_counts, average_outcomes
    )


def make_cases(quick):
    groups = [
        ("basic", scenarios.BASIC_SCENARIOS, DRAW_COUNT, SELECTORS),
        ("extended", scenarios.EXTENDED_SCENARIOS, DRAW_COUNT, SELECTORS),
        ("null", scenarios.NULL_SCENARIOS, NULL_DRAW_COUNT, SELECTORS),
        ("duplicates", scenarios.DUPLICATE_SCENARIOS, DRAW_COUNT, FIRST_METHODS),
    ]
    cases = {}
    for prefix, registry, draw_count, full_methods in groups:
        for name, scenario in registry.items():
            case_name = f"{prefix}/{name}"
            methods = QUICK_METHODS.get(case_name) if quick else full_methods
            if methods:
                cases[case_name] = make_recovery_case(name, scenario, draw_count, methods)
    return cases


def tabulate_methods(records):
    for method, group in group_by_method(records).items():
        yield {
            "method": method,
            "scenarios": len(group),
            "draws": format_draw_counts(group),
            "exact": f"{average_field(group, 'exact'):.1%}",
            "exact, worst scenario": f"{min(record['exact'] for record in group):.0%}",
            "false negatives": f"{average_field(group, 'false_negatives'):.2f}",
            "false positives": f"{average_field(group, 'false_positives'):.2f}",
            "time": format_duration(average_field(group, "seconds")),
        }


def tabulate_scenarios(records):
    for name, case in records.items():
        yield {"scenario": name} | {
            method: f"{record['exact']:.0%}" for method, record in case.items()
        }


def tabulate_null_errors(records):
    """Yield each method's fraction of runs on pure noise that select any column."""
    cases = filter_cases(records, "null")
    for method, group in group_by_method(cases).items():
        rates = {
            name: f"{1 - case[method]['exact']:.1%}"
            for name, case in cases.items()
            if method in case
        }
        yield {"method": method, "draws": format_draw_counts(group)} | rates


def tabulate_duplicates(records):
    for name, case in filter_cases(records, "duplicates").items():
        for method, record in case.items():
            yield {
                "scenario": name,
                "method": method,
                "draws": record["draws"],
                "exact": f"{record['exact']:.0%}",
                "exactly one of the two copies": format_number(
                    record.get("exactly_one_copy"), ".0%"
                ),
            }


TABLES = {
    "scenarios": lambda records: tabulate_methods(filter_cases(records, "basic")),
    "scenarios_detail": lambda records: tabulate_scenarios(filter_cases(records, "basic")),
    "extended": lambda records: tabulate_methods(filter_cases(records, "extended")),
    "null": tabulate_null_errors,
    "duplicates": tabulate_duplicates,
}
