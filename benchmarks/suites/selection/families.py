"""The default's family-wise error rate, recall and interval coverage on random problems."""

import warnings
from functools import partial
from statistics import fmean

import numpy as np

from benchmarks.cases import make_repeated_case
from benchmarks.markdown import format_number, format_ratio
from benchmarks.methods import call_first_py
from benchmarks.records import filter_cases
from workloads.families import (
    COPULA_FAMILIES,
    SEASONAL_FAMILIES,
    SERIES_FAMILIES,
    STRUCTURED_FAMILIES,
    draw_problem,
)

DRAW_COUNT = 200
GROUPS = {
    "copula": COPULA_FAMILIES,
    "series": SERIES_FAMILIES | SEASONAL_FAMILIES,
    "structured": STRUCTURED_FAMILIES,
}
QUICK_FAMILIES = "few_rows", "ar_2", "formula"
COUNT_FIELDS = "false_positive_runs", "true_positives", "detectable"


def evaluate_problem(family, method, seed):
    """Run `first` with `groups` but without `time`, so that it must detect the row order."""
    problem = draw_problem(family, seed)
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        result = call_first_py("first", problem.X, problem.y, groups=problem.options.get("groups"))
    selected = set(np.flatnonzero(result.support).tolist())
    outcome = {
        "false_positive_runs": bool(selected - problem.active),
        "true_positives": len(selected & problem.detectable),
        "detectable": len(problem.detectable),
    }
    truth = problem.importance
    if truth is None:
        return outcome
    low, high = (bound[: len(truth)] for bound in result.confidence_interval())
    is_selected = result.support[: len(truth)]
    return outcome | {
        "is_covered": ((low <= truth) & (truth <= high)).tolist(),
        "half_widths": ((high - low)[is_selected] / 2).tolist(),
        "errors": (result.importance[: len(truth)] - truth)[is_selected].tolist(),
    }


def summarize_outcomes(outcomes):
    def pool_values(key):
        return [value for outcome in outcomes for value in outcome.get(key, [])]

    record = {key: sum(outcome[key] for outcome in outcomes) for key in COUNT_FIELDS}
    if errors := pool_values("errors"):
        record["coverage"] = fmean(pool_values("is_covered"))
        record["rmse"] = float(np.sqrt(np.mean(np.square(errors))))
        record["half_width"] = float(np.median(pool_values("half_widths")))
    return record


def make_cases(quick):
    return {
        f"{group}/{family}": make_repeated_case(
            partial(evaluate_problem, family), {"default": DRAW_COUNT}, summarize_outcomes
        )
        for group, families in GROUPS.items()
        for family in families
        if not quick or family in QUICK_FAMILIES
    }


def format_recall(record):
    detectable_count = record["detectable"]
    return format_number(
        record["true_positives"] / detectable_count if detectable_count else None, ".1%"
    )


def tabulate_families(group, records):
    by_family = {name: case["default"] for name, case in filter_cases(records, group).items()}
    if by_family:
        by_family["all"] = {
            key: sum(record[key] for record in by_family.values())
            for key in ("draws", *COUNT_FIELDS)
        }
    for name, record in by_family.items():
        yield {
            "family": name,
            "draws": f"{record['draws']:,}",
            "FWER": f"{record['false_positive_runs'] / record['draws']:.1%}",
            "recall": format_recall(record),
            "coverage": format_number(record.get("coverage"), ".0%"),
            "RMSE": format_number(record.get("rmse")),
            "median half-width / RMSE": format_ratio(record.get("half_width"), record.get("rmse")),
        }


TABLES = {f"{group}_families": partial(tabulate_families, group) for group in GROUPS}
