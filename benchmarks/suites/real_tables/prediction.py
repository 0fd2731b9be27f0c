"""The cross-validated score that two models lose when columns are selected inside each fold."""

import warnings
from functools import partial
from statistics import fmean, median

import numpy as np
from sklearn import ensemble, metrics, model_selection

from benchmarks.cases import make_case
from benchmarks.markdown import format_duration, format_shape
from benchmarks.methods import compute_support
from benchmarks.peers import selectors
from benchmarks.peers.encoding import encode_one_hot, has_class_labels
from benchmarks.records import filter_cases
from benchmarks.timing import time_call
from workloads import real_tables

BASELINE = "all"  # every real column, and no decoy
SELECTORS = {
    "predict": partial(compute_support, goal="predict"),
    "needed": compute_support,
    "lasso": partial(selectors.select_encoded, selectors.select_by_lasso),
    "gain": partial(selectors.select_above_shadows, selectors.score_by_gain),
    "boruta": selectors.SELECTORS["boruta"].select,
}
PARTITION_TAGS = {
    "tuning": real_tables.TUNING,
    "validation": real_tables.VALIDATION,
    "held-out": real_tables.HELD_OUT,
}


def make_extra_trees(y):
    is_classifier = has_class_labels(y)
    estimator = ensemble.ExtraTreesClassifier if is_classifier else ensemble.ExtraTreesRegressor
    return estimator(100, random_state=0)


MODELS = {"lightgbm": selectors.make_lightgbm, "extra_trees": make_extra_trees}
MODEL_TITLES = {"lightgbm": "LightGBM", "extra_trees": "extra trees"}


def make_repeated_folds(y, quick):
    """Return a list of (train, test) pairs for each repetition. Short tables get more fits."""
    if quick:
        fold_count, repetition_count = 2, 1
    else:
        fold_count = 5 if len(y) < 1000 else 3
        repetition_count = 4 if len(y) < 150 else 1
    splitter = model_selection.StratifiedKFold if has_class_labels(y) else model_selection.KFold
    return [
        list(splitter(fold_count, shuffle=True, random_state=seed).split(y, y))
        for seed in range(repetition_count)
    ]


def choose_metric(y):
    if not has_class_labels(y):
        return "R²"
    return "AUC" if len(set(y)) == 2 else "accuracy"


def predict_fold(make_model, X, y, train, test):
    matrix = encode_one_hot(X)[0] if X.shape[1] else np.zeros((len(y), 1))
    model = make_model(y[train]).fit(matrix[train], y[train])
    if choose_metric(y) == "AUC":
        return model.predict_proba(matrix[test])[:, 1]
    return model.predict(matrix[test])


def cross_validate(make_model, X, y, folds, supports):
    """Return the score over `folds`, each with its columns in `supports`.

    AUC is averaged over the folds. R² and accuracy are pooled over all test rows.
    """
    targets = [y[test] for _, test in folds]
    predictions = [
        predict_fold(make_model, X.loc[:, support], y, train, test)
        for (train, test), support in zip(folds, supports, strict=True)
    ]
    if choose_metric(y) == "AUC":
        return np.mean(list(map(metrics.roc_auc_score, targets, predictions, strict=True)))
    compute_score = metrics.accuracy_score if has_class_labels(y) else metrics.r2_score
    return compute_score(np.concatenate(targets), np.concatenate(predictions))


def evaluate_selector(table_name, method, settings):
    X, y, real_count = real_tables.load_prediction_table(table_name)
    is_real = np.arange(X.shape[1]) < real_count
    select = (lambda X, y: is_real) if method == BASELINE else SELECTORS[method]
    scores = {model: [] for model in MODELS}
    timings = []
    with warnings.catch_warnings(action="ignore"):
        for folds in make_repeated_folds(y, settings.quick):
            fold_timings = [time_call(select, X.iloc[train], y[train]) for train, _ in folds]
            timings += fold_timings
            supports = [timing.result for timing in fold_timings]
            for model, make_model in MODELS.items():
                scores[model].append(cross_validate(make_model, X, y, folds, supports))
    frequencies = np.mean([timing.result for timing in timings], axis=0)
    return {model: fmean(values) for model, values in scores.items()} | {
        "metric": choose_metric(y),
        "rows": len(y),
        "columns": real_count,
        "decoys": X.shape[1] - real_count,
        "selected": float(frequencies[is_real].sum()),
        "decoys_selected": float(frequencies[~is_real].sum()),
        "seconds": median(timing.cpu_seconds for timing in timings),
    }


def make_cases(quick):
    return {
        f"{partition}/{name}": make_case([BASELINE, *SELECTORS], partial(evaluate_selector, name))
        for partition, tag in PARTITION_TAGS.items()
        for name in real_tables.list_tables(tag)
        if not quick or name == "swiss"
    }


def summarize_selector(cases, method):
    """Return the cells of `method` over a list of `cases`."""
    cells = {}
    for model, title in MODEL_TITLES.items():
        losses = [case[BASELINE][model] - case[method][model] for case in cases]
        cells[f"{title}: mean loss"] = f"{fmean(losses):.3f}"
        cells[f"{title}: worst"] = f"{max(losses):.3f}"
    group = [case[method] for case in cases]
    real_fraction = fmean(record["selected"] / record["columns"] for record in group)
    decoy_count = sum(record["decoys"] for record in group)
    decoy_fraction = sum(record["decoys_selected"] for record in group) / decoy_count
    return cells | {
        "real columns kept": f"{real_fraction:.0%}",
        "decoys kept": f"{decoy_fraction:.1%}",
        "time, one fold of each table": format_duration(sum(record["seconds"] for record in group)),
    }


def tabulate_selectors(records):
    for method in SELECTORS:
        subsets = {"all": records}
        if method == "predict":
            subsets |= {partition: filter_cases(records, partition) for partition in PARTITION_TAGS}
        for label, subset in subsets.items():
            cases = [case for case in subset.values() if {method, BASELINE} <= case.keys()]
            if cases:
                row = {"selector": method, "tables": f"{label} ({len(cases)})"}
                yield row | summarize_selector(cases, method)


def format_scores(method, record):
    scores = " / ".join(f"{record[model]:.2f}" for model in MODELS)
    return scores if method == BASELINE else f"{scores} ({record['selected']:.0f})"


def tabulate_tables(records):
    for name, case in records.items():
        if baseline := case.get(BASELINE):
            yield {
                "table": name.partition("/")[2],
                "size": format_shape(baseline["rows"], baseline["columns"]),
                "score": baseline["metric"],
                **{method: format_scores(method, record) for method, record in case.items()},
            }


TABLES = {"prediction": tabulate_selectors, "prediction-by-table": tabulate_tables}
