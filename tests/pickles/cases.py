"""Every type of result that is pickled, and the data that it is fitted to."""

from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
from sklearn.linear_model import LinearRegression

import first_py
from first_py import linear

GRADES = ["low", "middle", "high"]
FORMULA = "log(y) ~ poly(b, 3) + scale(a) * f + ordered(grade) + I(`flow rate`^2) + flag + day"
ANALYSES = {
    "first": first_py.first,
    "total_sobol": first_py.total_sobol,
    "first_order_sobol": first_py.first_order_sobol,
    "shapley_effects": first_py.shapley_effects,
    "rank_factors": first_py.rank_factors,
    "substitutes": first_py.substitutes,
    "stability": partial(first_py.stability, n_subsamples=4),
    "compare": partial(first_py.compare, cv=2, model=LinearRegression()),
}
FITS = {
    "lm": linear.lm,
    "stepwise": linear.stepwise,
    "best_subsets": linear.best_subsets,
    "ridge": partial(linear.ridge, lambdas=[0.01, 0.1, 1, 10]),
    "generalized_ridge": linear.generalized_ridge,
    "testimator": linear.testimator,
    "pcr": partial(linear.pcr, n_components=2),
    "bayesian_ridge": partial(linear.bayesian_ridge, n_draws=10, burn_in=5),
}


def make_columns(row_count, start=0):
    """Return columns of mixed dtypes. No random generator is used, as its stream could change."""
    row = np.arange(start, start + row_count)
    a, b, c, noise = (row[:, None] * np.sqrt([2, 3, 5, 7]) % 1).T
    return {
        "a": a,
        "b": b,
        "flow rate": np.where(row % 17 == 3, np.nan, c),
        "f": np.array(["q", "P", "r"])[row % 3],
        "grade": np.array(GRADES)[row // 3 % 3],
        "flag": row % 5 < 2,
        "day": np.datetime64("2020-01-01", "s") + row * 7 % 31 * 86_400,
        "y": 1 + 2 * a + np.sin(5 * b) + (row % 3 == 1) + 0.3 * noise,
    }


def make_table(container, row_count, start=0):
    """Return X and y, with X in the type that `container` names."""
    X = make_columns(row_count, start)
    y = X.pop("y")
    if container == "array":
        return np.column_stack([X["a"], X["b"], np.nan_to_num(X["flow rate"])]), y
    if container == "dict":
        return X, y
    frame = pd.DataFrame(X)
    frame["f"] = pd.Categorical(X["f"], ["r", "unused", "q", "P"])
    frame["grade"] = pd.Categorical(X["grade"], GRADES, ordered=True)
    if container == "polars":
        return pl.from_pandas(pd.DataFrame(X)).cast({"grade": pl.Enum(GRADES)}), y
    return (pa.table(frame) if container == "pyarrow" else frame), y


def make_new_rows(container):
    """Return an X of six rows to which no result was fitted."""
    X, _ = make_table(container, 6, start=1000)
    return X


def generate_results():
    """Yield the name of each result, the container type of its X, and the result."""
    for method in "calibrated", "published":
        for name, analyze in ANALYSES.items():
            yield f"{name}-{method}", "pandas", analyze(*make_table("pandas", 150), method=method)
        for container in "array", "pandas":
            selector = first_py.FirstSelector(method=method).fit(*make_table(container, 150))
            yield f"selector-{method}-{container}", container, selector
    if hasattr(first_py, "sensitivity"):
        yield from generate_version_2_results()
    for name, fit in FITS.items():
        yield f"{name}-array", "array", fit(*make_table("array", 30))
        yield f"{name}-formula", "dict", fit(FORMULA, make_columns(30))
    for container in "dict", "pandas", "polars", "pyarrow":
        yield f"lm-{container}", container, linear.lm(*make_table(container, 30))
        yield f"ridge-{container}", container, FITS["ridge"](*make_table(container, 30))
    X, y = make_table("pandas", 30)
    yield "lm-formula-pandas", "pandas", linear.lm("y ~ poly(a, 2) + f + grade", X.assign(y=y))
    yield "lm-aliased", "dict", linear.lm("y ~ 0 + f + a + b + I(a + b)", make_columns(30))
    small, large = (linear.lm(formula, make_columns(70)) for formula in ("y ~ a", "y ~ a * f + b"))
    yield "influence", "dict", large.influence()
    yield "summary", "dict", large.summary()
    yield "anova", "dict", linear.anova(large)
    yield "anova-nested", "dict", linear.anova(small, large)
    yield "drop1", "dict", linear.drop1(large)
    yield "add1", "dict", linear.add1(small, "~ . + b + f")


def generate_version_2_results():
    """Yield the result types, and the fields, that format version 2 added."""
    X, y = make_table("pandas", 150)
    outputs = np.column_stack([y, X["a"] * X["b"]])
    classes = np.where(y > np.median(y), "high", "low")
    for method in "calibrated", "published":
        yield f"sensitivity-{method}", "pandas", first_py.sensitivity(X, y, method=method)
    yield "sensitivity-outputs", "array", first_py.sensitivity(make_table("array", 150)[0], outputs)
    yield "total_sobol-outputs", "pandas", first_py.total_sobol(X, outputs)
    yield "first-classes", "pandas", first_py.first(X, classes)
    yield "first-predict", "polars", first_py.first(*make_table("polars", 150), goal="predict")
    yield "first-relevant", "pandas", first_py.first(X, y, goal="relevant", time=range(150))
    yield "effect", "pandas", first_py.first(X, y).effects["f"]
    selector = first_py.FirstSelector(goal="needed", n_jobs=1, categorical=["f"], max_factors=2)
    yield "selector-options", "pandas", selector.fit(X, y, sample_weight=1 + X["b"])
