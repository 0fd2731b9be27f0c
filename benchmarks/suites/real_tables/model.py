"""The held-out R² of the fitted model, of its selection and of its subsets, beside LightGBM's.

For two classes the R² is that of the probabilities.
"""

import warnings
from functools import partial
from statistics import fmean

import numpy as np
from sklearn.metrics import r2_score
from sklearn.model_selection import KFold, RepeatedKFold
lazy from interpret import glassbox

from benchmarks.cases import make_case
from benchmarks.markdown import format_duration, format_shape
from benchmarks.methods import call_first_py
from benchmarks.peers.selectors import make_lightgbm
from benchmarks.records import filter_cases
from benchmarks.timing import time_call
from workloads import real_tables

PARTITION_TAGS = {"tuning": real_tables.TASK, "held-out": real_tables.HELD_OUT_TASK}
SUBSET_SIZES = 3, 6
# The Explainable Boosting Machine takes about a minute on a table of some thousand rows.
EBM_TABLE_NAMES = "Boston", "concrete", "College", "attrition", "credit_data"


def make_folds(row_count, quick):
    """Return (train, test) pairs. A short table's scores are noisy, so it gets more of them."""
    rows = np.arange(row_count)
    if quick or row_count >= 5000:
        return list(KFold(4).split(rows))[: 1 if quick else 2]
    return list(
        RepeatedKFold(n_splits=5, n_repeats=3 if row_count < 600 else 1, random_state=0).split(rows)
    )


def is_binary(y):
    return set(y) == {0, 1}


def predict_mean(model, X, y):
    return model.predict_proba(X)[:, 1] if is_binary(y) else model.predict(X)


def fit_lightgbm(X, y):
    labels = y.astype(int).astype(str) if is_binary(y) else y
    return make_lightgbm(labels).fit(X, labels)


def predict_by_lightgbm(X_train, y, X_test, columns):
    columns = [column for column in X_train if column in columns]
    if not columns:
        return np.full(len(X_test), y.mean())
    return predict_mean(fit_lightgbm(X_train[columns], y), X_test[columns], y)


def run_lightgbm(X_train, y, X_test):
    """Return predictions from all columns, and from the leading ones by gain."""
    timing = time_call(fit_lightgbm, X_train, y)
    ranked = list(X_train.columns[np.argsort(-timing.result.feature_importances_, kind="stable")])
    predictions = {"model": predict_mean(timing.result, X_test, y)}
    for size in SUBSET_SIZES:
        predictions[f"subset_{size}"] = predict_by_lightgbm(X_train, y, X_test, ranked[:size])
    return predictions, {"seconds": timing.cpu_seconds}


def run_first(goal, X_train, y, X_test):
    """Return the predictions of our model, and those of LightGBM from our selections."""

    def fit():
        result = call_first_py("first", X_train, y, goal=goal)
        return result, result.model

    timing = time_call(fit)
    result, model = timing.result
    predictions = {"model": predict_mean(model, X_test, y)}
    if goal == "predict":
        predictions["selection"] = predict_by_lightgbm(X_train, y, X_test, result.selected)
        for size in SUBSET_SIZES:
            factors = result.get_best_subset(min(size, X_train.shape[1])).factors
            predictions[f"subset_{size}"] = predict_by_lightgbm(X_train, y, X_test, factors)
    return predictions, {
        "seconds": timing.cpu_seconds,
        "kept_fraction": result.support.mean(),
        "explained_variance": result.explained_variance,
    }


def run_ebm(X_train, y, X_test):
    estimator = (
        glassbox.ExplainableBoostingClassifier
        if is_binary(y)
        else glassbox.ExplainableBoostingRegressor
    )
    timing = time_call(estimator(n_jobs=1).fit, X_train, y)
    return {"model": predict_mean(timing.result, X_test, y)}, {"seconds": timing.cpu_seconds}


METHODS = {
    "predict": partial(run_first, "predict"),
    "needed": partial(run_first, "needed"),
    "lightgbm": run_lightgbm,
}
EBM_METHODS = {"predict": METHODS["predict"], "lightgbm": run_lightgbm, "ebm": run_ebm}


def evaluate_method(table_name, methods, fold_count, method, settings):
    """Return the R² of each prediction of `method`, pooled over up to `fold_count` folds."""
    X, y = real_tables.load_task(table_name)
    X = X.set_axis([f"x{index}" for index in range(X.shape[1])], axis=1)  # as LightGBM requires
    folds = make_folds(len(y), settings.quick)[:fold_count]
    with warnings.catch_warnings(action="ignore"):
        runs = [methods[method](X.iloc[train], y[train], X.iloc[test]) for train, test in folds]
    predictions, statistics = zip(*runs, strict=True)
    truth = np.concatenate([y[test] for _, test in folds])
    scores = {
        key: r2_score(truth, np.concatenate([fold[key] for fold in predictions]))
        for key in predictions[0]
    }
    means = {key: fmean(fold[key] for fold in statistics) for key in statistics[0]}
    return scores | means | {"rows": len(y), "columns": X.shape[1]}


def make_cases(quick):
    cases = {
        f"{partition}/{name}": make_case(METHODS, partial(evaluate_method, name, METHODS, None))
        for partition, tag in PARTITION_TAGS.items()
        for name in real_tables.list_tables(tag)
        if not quick or name == "Boston"
    }
    for name in ["mtcars"] if quick else EBM_TABLE_NAMES:
        cases[f"ebm/{name}"] = make_case(
            EBM_METHODS, partial(evaluate_method, name, EBM_METHODS, 1)
        )
    return cases


def compute_differences(case):
    """Return each R² of first_py in `case`, less its reference."""
    ours, needed, lightgbm = case["predict"], case["needed"], case["lightgbm"]
    return {
        "model": ours["model"] - lightgbm["model"],
        "model of the needed factors": needed["model"] - lightgbm["model"],
        "LightGBM on the selection": ours["selection"] - lightgbm["model"],
        **{
            f"best {size}": ours[f"subset_{size}"] - lightgbm[f"subset_{size}"]
            for size in SUBSET_SIZES
        },
    }


def get_complete_cases(records, partition):
    return {
        name: case
        for name, case in filter_cases(records, partition).items()
        if case.keys() >= METHODS.keys()
    }


def tabulate_summary(records):
    for partition in PARTITION_TAGS:
        if not (cases := list(get_complete_cases(records, partition).values())):
            continue
        differences = list(map(compute_differences, cases))
        row = {"tables": f"{partition} ({len(cases)})"}
        for key in differences[0]:
            values = [difference[key] for difference in differences]
            row[key] = f"{fmean(values):+.3f} ({min(values):+.3f})"
        row["columns kept"] = f"{fmean(case['predict']['kept_fraction'] for case in cases):.0%}"
        errors = [case["needed"]["explained_variance"] - case["needed"]["model"] for case in cases]
        yield row | {"optimism of `explained_variance`": f"{fmean(errors):+.3f}"}


def tabulate_tables(records):
    for partition in PARTITION_TAGS:
        for name, case in get_complete_cases(records, partition).items():
            ours, lightgbm = case["predict"], case["lightgbm"]
            yield {
                "table": name,
                "size": format_shape(ours["rows"], ours["columns"]),
                "LightGBM": f"{lightgbm['model']:.3f}",
                **{key: f"{value:+.3f}" for key, value in compute_differences(case).items()},
                "columns kept": f"{ours['kept_fraction']:.0%}",
                "time": format_duration(ours["seconds"]),
            }


def tabulate_ebm(records):
    titles = {"predict": "first_py", "ebm": "EBM", "lightgbm": "LightGBM"}
    for name, case in filter_cases(records, "ebm").items():
        yield {"table": name} | {
            title: f"{case[method]['model']:.3f} in {format_duration(case[method]['seconds'])}"
            for method, title in titles.items()
            if method in case
        }


TABLES = {"model": tabulate_summary, "model-by-table": tabulate_tables, "model-ebm": tabulate_ebm}
