"""`first_py.linear` beside statsmodels and scikit-learn, and on a million rows."""

from functools import partial

import numpy as np
from sklearn.linear_model import RidgeCV
lazy from statsmodels.regression.linear_model import OLS

from benchmarks.markdown import (
    MISSING,
    format_duration,
    format_number,
    format_shape,
    format_speedup,
)
from benchmarks.records import get_field
from benchmarks.timing import make_timed_case
from first_py import linear
from workloads.timing_tables import make_linear

PENALTIES = np.geomspace(1e-2, 1e5, 100)


def fit_least_squares(X, y):
    return linear.lm(X, y).coef


def select_stepwise(X, y):
    """Return the terms of a bidirectional AIC search from the empty model."""
    return sorted(linear.stepwise(X, y).terms)


def select_stepwise_by_statsmodels(X, y):
    """Run the search of `select_stepwise`, refitting every candidate model from the rows."""
    design = np.asfortranarray(np.column_stack([np.ones(len(y)), X]))

    def compute_aic(columns):
        return OLS(y, design[:, [0, *sorted(columns)]], hasconst=True).fit().aic

    selected = set()
    current_aic = compute_aic(selected)
    while True:
        best_aic, column = min((compute_aic(selected ^ {j}), j) for j in range(1, design.shape[1]))
        if best_aic >= current_aic:
            return sorted(f"x{j - 1}" for j in selected)
        selected ^= {column}
        current_aic = best_aic


def fit_ridge(X, y):
    """Return the slopes at the penalty that minimizes GCV."""
    return linear.ridge(X, y, lambdas=PENALTIES).coef[1:]


def fit_ridge_by_sklearn(X, y):
    """Return the slopes at the penalty with the lowest leave-one-out error, on the same scale."""
    scales = X.std(axis=0)
    return RidgeCV(alphas=PENALTIES).fit(X / scales, y).coef_ / scales


JOBS = [
    (
        "stepwise",
        (10_000, 50),
        {"first_py": select_stepwise, "statsmodels": select_stepwise_by_statsmodels},
    ),
    ("ridge", (100_000, 100), {"first_py": fit_ridge, "RidgeCV": fit_ridge_by_sklearn}),
    ("lm", (1_000_000, 50), {"first_py": fit_least_squares}),
    ("stepwise", (1_000_000, 50), {"first_py": select_stepwise}),
    ("ridge", (1_000_000, 50), {"first_py": fit_ridge}),
]


def make_cases(quick):
    cases = {}
    for name, full_shape, functions in JOBS:
        shape = (full_shape[0] // 100, 12) if quick else full_shape
        cases[f"`{name}`, {format_shape(*shape)}"] = make_timed_case(
            partial(make_linear, *shape),
            functions,
            describe=lambda result: {"result": np.asarray(result).tolist()},
            traced=["first_py"],
        )
    return cases


def format_agreement(case, peer):
    actual = get_field(case, "first_py", "result")
    expected = get_field(case, peer, "result")
    if actual is None or expected is None:
        return MISSING
    if isinstance(actual[0], str):
        return "same terms" if actual == expected else "different terms"
    return f"slopes within {np.abs(np.subtract(actual, expected)).max():.1g}"


def tabulate_times(records):
    for name, case in records.items():
        peer = next((method for method in case if method != "first_py"), MISSING)
        yield {
            "case": name,
            "time": format_duration(get_field(case, "first_py")),
            "peak MB": format_number(get_field(case, "first_py", "peak_mb"), ",.0f"),
            "peer": peer,
            "peer's time": format_duration(get_field(case, peer)),
            "speedup": format_speedup(case, "first_py", peer),
            "results": format_agreement(case, peer),
        }


TABLES = {"linear": tabulate_times}
