"""Select on the training rows of real tables with decoys, and score a model on the test rows."""

from functools import partial

import numpy as np
import pandas as pd
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.metrics import r2_score

from benchmarks.cases import average_outcomes, make_repeated_case
from benchmarks.markdown import format_draw_counts, format_duration
from benchmarks.peers.selectors import SELECTORS, Selector
from benchmarks.records import average_field, group_by_method
from workloads.real_tables import (
    SELECTION,
    SELECTION_SPLIT_COUNT,
    list_tables,
    load_selection_table,
)

TRAINING_FRACTION = 0.7
METHODS = SELECTORS | {
    "all_columns": Selector(lambda X, y: np.ones(X.shape[1], dtype=bool), SELECTION_SPLIT_COUNT)
}


def compute_test_r2(X, y, train_count):
    """Fit extra trees on the first `train_count` rows, and return R² on the other rows."""
    y_train, y_test = y[:train_count], y[train_count:]
    if X.shape[1] == 0:
        return r2_score(y_test, np.full(len(y_test), y_train.mean()))
    matrix = pd.get_dummies(X).to_numpy(float)
    model = ExtraTreesRegressor(100, min_samples_leaf=2, random_state=0)
    return model.fit(matrix[:train_count], y_train).score(matrix[train_count:], y_test)


def evaluate_split(table_name, method, seed):
    X, y = load_selection_table(table_name, seed)
    train_count = int(TRAINING_FRACTION * len(y))
    timing = METHODS[method].time_selection(X.iloc[:train_count], y[:train_count])
    support = timing.result
    return {
        "r2": compute_test_r2(X.loc[:, support], y, train_count),
        "selected": support.sum(),
        "decoys": support[X.shape[1] // 2 :].sum(),
        "seconds": timing.seconds,
    }


def make_cases(quick):
    split_counts = dict.fromkeys(METHODS, SELECTION_SPLIT_COUNT)
    return {
        name: make_repeated_case(partial(evaluate_split, name), split_counts, average_outcomes)
        for name in (["Carseats"] if quick else list_tables(SELECTION))
    }


def tabulate_methods(records):
    for method, group in group_by_method(records).items():
        yield {
            "method": method,
            "tables": len(group),
            "splits": format_draw_counts(group),
            "test R²": f"{average_field(group, 'r2'):.3f}",
            "columns selected": f"{average_field(group, 'selected'):.1f}",
            "decoys selected": f"{average_field(group, 'decoys'):.2f}",
            "time": format_duration(average_field(group, "seconds")),
        }


def tabulate_tables(records):
    for name, case in records.items():
        yield {"table": name} | {method: f"{record['r2']:.3f}" for method, record in case.items()}


TABLES = {"real": tabulate_methods, "real_detail": tabulate_tables}
