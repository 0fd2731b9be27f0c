"""The default with `event`: its error rate, and its concordance beside a linear Cox model's."""

import warnings
from functools import partial

import numpy as np
import pandas as pd
from statsmodels.duration.hazard_regression import PHReg

from benchmarks.cases import average_outcomes, make_repeated_case
from benchmarks.markdown import format_number
from benchmarks.methods import call_first_py, compute_support
from benchmarks.records import filter_cases
from first_py._data.censoring import compute_concordance
from workloads.dependent_rows import (
    CENSORED_FAMILIES,
    SURVIVAL_TABLES,
    draw_censored_table,
    load_survival_table,
)
from workloads.seeding import make_rng

LEVEL_DRAW_COUNTS = {"default": 200}
SPLIT_COUNTS = {"needed": 5, "predict": 5, "cox": 5}
TEST_FRACTION = 0.3


def evaluate_selection(family, method, seed):
    X, durations, events = draw_censored_table(make_rng(family, seed), family)
    support = compute_support(X, durations, event=events)
    return {
        "false_positive_rate": support[2:].any(),
        "censoring_column_rate": support[2],
        "recall": support[:2].mean(),
    }


def predict_with_cox(X, durations, events, is_train):
    """Return the linear predictor of statsmodels' Cox model on the rows outside `is_train`."""
    encoded = pd.get_dummies(X, drop_first=True).astype(float)
    encoded = encoded.fillna(encoded[is_train].median())
    values = ((encoded - encoded.mean()) / encoded.std()).to_numpy()
    model = PHReg(durations[is_train].to_numpy(), values[is_train], events[is_train].to_numpy())
    # Newton's method diverges on the skewed columns of flchain.
    return values[~is_train] @ model.fit(method="bfgs", maxiter=500).params


def evaluate_concordance(name, method, seed):
    X, durations, events = load_survival_table(name)
    is_train = make_rng(name, seed).random(len(X)) > TEST_FRACTION
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        if method == "cox":
            risks = predict_with_cox(X, durations, events, is_train)
        else:
            result = call_first_py(
                "first", X[is_train], durations[is_train], event=events[is_train], goal=method
            )
            risks = result.model.predict(X[~is_train])
    held_out = np.asarray(durations[~is_train]), np.asarray(events[~is_train])
    return {"concordance": compute_concordance(risks, *held_out)}


def make_cases(quick):
    cases = {}
    for family in list(CENSORED_FAMILIES)[: 1 if quick else None]:
        experiment = partial(evaluate_selection, family)
        cases[f"level/{family}"] = make_repeated_case(
            experiment, LEVEL_DRAW_COUNTS, average_outcomes
        )
    for name in ["rotterdam"] if quick else SURVIVAL_TABLES:
        experiment = partial(evaluate_concordance, name)
        cases[f"real/{name}"] = make_repeated_case(experiment, SPLIT_COUNTS, average_outcomes)
    return cases


def tabulate_error_rates(records):
    for family, case in filter_cases(records, "level").items():
        record = case["default"]
        yield {
            "event times": family,
            "draws": record["draws"],
            "FWER": f"{record['false_positive_rate']:.1%}",
            "selects the cause of censoring": f"{record['censoring_column_rate']:.1%}",
            "recall": f"{record['recall']:.1%}",
        }


def tabulate_concordance(records):
    for name, case in filter_cases(records, "real").items():
        scores = {method: format_number(record["concordance"]) for method, record in case.items()}
        yield {"table": name, **scores}


TABLES = {"censoring-level": tabulate_error_rates, "censoring-real": tabulate_concordance}
