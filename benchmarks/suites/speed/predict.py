"""The time to predict a million rows, beside a default LightGBM fitted to the same rows."""

import warnings
from functools import partial

import numpy as np
import pandas as pd
lazy import polars as pl
lazy from lightgbm import LGBMRegressor

from benchmarks.cases import Case
from benchmarks.markdown import format_durations, format_speedup
from benchmarks.methods import call_first_py
from benchmarks.suites.real_tables.lightgbm import load_for_lightgbm
from benchmarks.timing import time_calls
from workloads import timing_tables

TRAINING_ROW_COUNT, COLUMN_COUNT = 10_000, 10


def make_rough_surface(active_count, row_count, column_count):
    """Return a wave along the diagonal of `active_count` columns, which needs a kNN smoother."""
    rng = np.random.default_rng(0)
    X = rng.random((row_count, column_count))
    wave = np.sin(48 / active_count * X[:, :active_count].sum(axis=1))
    return X, wave + X[:, :active_count].sum(axis=1) + 0.1 * rng.normal(size=row_count)


def split_synthetic_table(make_table, row_count):
    """Return training X and y, and `row_count` further rows of X."""
    training_count = min(TRAINING_ROW_COUNT, row_count)
    X, y = make_table(training_count + row_count, COLUMN_COUNT)
    return X[:training_count], y[:training_count], X[training_count:]


def split_real_table(name, row_count):
    """Return X and y of three quarters of table `name`, and a resample of the other rows."""
    X, y = load_for_lightgbm(name)
    training_count = len(y) * 3 // 4
    new_rows = X[training_count:].sample(row_count, replace=True, random_state=0)
    return X[:training_count], y[:training_count], new_rows.reset_index(drop=True)


def convert_to_pandas(X):
    return X if isinstance(X, pd.DataFrame) else timing_tables.convert_to_frame(X)


def convert_to_polars(X):
    frame = convert_to_pandas(X)
    return pl.from_pandas(frame).cast(
        {name: pl.Enum(frame[name].cat.categories) for name in frame.select_dtypes("category")}
    )


def convert_to_codes(X):
    """Return a polars frame with codes for levels, since LightGBM reads no polars categories."""
    return X.select(pl.all().to_physical()) if isinstance(X, pl.DataFrame) else X


CONTAINERS = {"array": np.asarray, "pandas": convert_to_pandas, "polars": convert_to_polars}
FRAMES = "pandas", "polars"
make_categorical_friedman = partial(
    timing_tables.make_transformed_friedman, timing_tables.categorize_columns
)
TABLE_CONTAINERS = {
    "Friedman": (partial(split_synthetic_table, timing_tables.make_friedman), CONTAINERS),
    "Friedman, categorical": (partial(split_synthetic_table, make_categorical_friedman), FRAMES),
    **{
        f"a wave in {count} columns": (
            partial(split_synthetic_table, partial(make_rough_surface, count)),
            ["array"],
        )
        for count in (2, 4)
    },
    **{
        name: (partial(split_real_table, name), FRAMES)
        for name in ("concrete", "credit_data", "ames", "hotel_rates")
    },
}


def time_predictions(split_table, container, methods, settings):
    X, y, new_rows = split_table(500 if settings.quick else 1_000_000)
    with warnings.catch_warnings(action="ignore"):
        model = call_first_py("first", CONTAINERS[container](X), y, task="regression").model
    booster = LGBMRegressor(n_jobs=1, verbose=-1).fit(X, y).booster_
    new_rows = CONTAINERS[container](new_rows)
    calls = {
        "default": partial(model.predict, new_rows),
        "lightgbm": partial(booster.predict, convert_to_codes(new_rows), num_threads=1),
    }
    model.predict(new_rows[:100])  # This compiles the kernels.
    records = time_calls({method: calls[method] for method in methods}, quick=settings.quick)
    if "default" in records:
        predictor = model._predictor
        smoother_widths = [len(smoother.columns) for smoother in predictor.smoothers]
        records["default"] |= {"terms": len(predictor.terms), "smoother_widths": smoother_widths}
    return records


def make_cases(quick):
    return {
        f"{name}/{container}": Case(
            ("default", "lightgbm"), partial(time_predictions, split_table, container)
        )
        for name, (split_table, containers) in TABLE_CONTAINERS.items()
        for container in containers
        if not quick or name == "Friedman, categorical"
    }


def tabulate_times(records):
    for name, case in records.items():
        table, _, container = name.partition("/")
        widths = case["default"]["smoother_widths"]
        yield {
            "table": table,
            "input": container,
            "terms": case["default"]["terms"],
            "columns of kNN smoothers": ", ".join(map(str, widths)) or "none",
            **format_durations(case, ["default", "lightgbm"]),
            "speedup": format_speedup(case, "default", "lightgbm"),
        }


TABLES = {"predict-speed": tabulate_times}
