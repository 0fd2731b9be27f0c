"""`explain_rows` against TreeSHAP on LightGBM, where the exact Shapley values are known.

An error is the root mean square over rows and columns, relative to that of the exact values.
"""

import time
import warnings
from functools import partial

import numpy as np
lazy from lightgbm import LGBMClassifier, LGBMRegressor, early_stopping

from benchmarks.cases import make_repeated_case
from benchmarks.methods import call_first_py
from workloads.explanations import draw_function
from workloads.seeding import make_rng

DRAW_COUNT, EXPLAINED_ROW_COUNT, PAIR_COUNT = 10, 10_000, 2
SETTINGS = {
    "independent": (0.0, "number"),
    "correlated at 0.5": (0.5, "number"),
    "correlated at 0.5, two classes": (0.5, "class"),
}
# Small trees with early stopping have a smaller error than the defaults.
TUNED_PARAMETERS = {"n_estimators": 1000, "num_leaves": 8, "learning_rate": 0.05}


def fit_first_py(X, y):
    model = call_first_py("first", X, y).model
    model.explain_rows(X[:10])  # loads the kernels

    def explain_rows(X_new):
        explanation, values = model.explain_rows(X_new), np.zeros(X_new.shape)
        values[:, [int(name[1:]) for name in explanation.feature_names]] = explanation.values
        return values

    return explain_rows


def fit_lightgbm(X, y, is_tuned):
    model_type = LGBMClassifier if y.dtype == bool else LGBMRegressor
    model = model_type(n_jobs=1, verbose=-1)
    if is_tuned:
        split, stopping = len(y) * 4 // 5, early_stopping(30, verbose=False)
        model.set_params(**TUNED_PARAMETERS)
        model.fit(X[:split], y[:split], eval_set=[(X[split:], y[split:])], callbacks=[stopping])
        model.set_params(n_estimators=model.best_iteration_)
    model.fit(X, y)
    return lambda X_new: model.predict(X_new, pred_contrib=True)[:, :-1]


METHODS = {
    "first_py": fit_first_py,
    "TreeSHAP, default": partial(fit_lightgbm, is_tuned=False),
    "TreeSHAP, tuned": partial(fit_lightgbm, is_tuned=True),
}


def run_draw(correlation, response, method, seed):
    function, X, y = draw_function(seed, correlation, PAIR_COUNT, response)
    latent = function.draw_latent(make_rng("explained rows", seed), EXPLAINED_ROW_COUNT)
    X_new, expected = function.convert_to_inputs(latent), function.compute_contributions(latent)
    with warnings.catch_warnings(action="ignore"):
        explain_rows = METHODS[method](X, y)
        start = time.process_time()
        values = explain_rows(X_new)
        seconds = time.process_time() - start
    error = np.linalg.norm(values - expected) / np.linalg.norm(expected)
    return {"error": float(error), "seconds": seconds}


def summarize_draws(outcomes):
    errors, seconds = ([outcome[key] for outcome in outcomes] for key in ("error", "seconds"))
    return {"errors": errors, "seconds": float(np.median(seconds))}


def make_cases(quick):
    draw_counts = dict.fromkeys(METHODS, DRAW_COUNT)
    return {
        name: make_repeated_case(partial(run_draw, *setting), draw_counts, summarize_draws)
        for name, setting in list(SETTINGS.items())[: 1 if quick else None]
    }


def tabulate_errors(records):
    for name, case in records.items():
        for method, record in case.items():
            wins = np.less(case["first_py"]["errors"], record["errors"])
            yield {
                "inputs": name,
                "method": method,
                "mean error": f"{np.mean(record['errors']):.3f}",
                "ours is lower": "" if method == "first_py" else f"{wins.sum()} of {len(wins)}",
                "10,000 rows": f"{1000 * record['seconds']:,.0f} ms",
            }


TABLES = {"contributions": tabulate_errors}
