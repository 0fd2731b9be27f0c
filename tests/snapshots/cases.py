"""Varied inputs whose outputs are stored, so that a refactoring can be compared with a release."""

from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import scipy.sparse

import first_py
from first_py import datasets

BOTH_METHODS = ("calibrated", "published")
DEFAULT_METHOD = ("calibrated",)


def make_friedman(row_count, column_count, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.random((row_count, column_count))
    mean = 10 * np.sin(np.pi * X[:, 0] * X[:, 1]) + 20 * (X[:, 2] - 0.5) ** 2 + 10 * X[:, 3]
    return X, mean + 5 * X[:, 4] + rng.normal(size=row_count)


def make_correlated(row_count, column_count):
    rng = np.random.default_rng(1)
    X = rng.normal(size=(row_count, column_count)) + 1.5 * rng.normal(size=(row_count, 1))
    return X, X[:, 0] + X[:, 1] * (X[:, 2] > 0) + 0.7 * rng.normal(size=row_count)


def make_mixed_frame(row_count):
    X, y = make_friedman(row_count, 6, seed=2)
    rng = np.random.default_rng(3)
    frame = pd.DataFrame(X, columns=list("abcdef"))
    levels = rng.integers(60, size=row_count)
    frame["city"] = [f"city {level}" for level in levels]
    frame["grade"] = pd.Categorical.from_codes(levels % 3, ["low", "mid", "high"], ordered=True)
    frame["flag"] = rng.random(row_count) < 0.3
    frame["day"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.permutation(row_count), "D")
    frame["constant"] = 1
    frame.loc[rng.random(row_count) < 0.1, "d"] = np.nan
    return frame, y + 3 * np.sin(levels) + 4 * frame["flag"].to_numpy()


def make_tied(row_count):
    X, y = make_friedman(row_count, 8, seed=4)
    return (X * [4, 4, 9, 30, 2, 4, 1, 100]).round(), y


def make_duplicated(distinct_count, copy_count):
    X, y = make_friedman(distinct_count, 7, seed=5)
    noise = np.random.default_rng(6).normal(size=distinct_count * copy_count)
    return np.tile(X, (copy_count, 1)), np.tile(y, copy_count) + noise


def make_classes(row_count, class_count):
    X, y = make_friedman(row_count, 8, seed=7)
    labels = np.array([f"class {index}" for index in range(class_count)])
    return X, labels[np.argsort(np.argsort(y)) * class_count // row_count]


def make_multiple_outputs(row_count):
    X, y = make_friedman(row_count, 7, seed=8)
    return X, np.column_stack([y, X[:, 5] + y / 50, X[:, 0] * X[:, 1]])


def make_random_walks(row_count):
    rng = np.random.default_rng(9)
    walks = rng.normal(size=(row_count, 6)).cumsum(axis=0)
    return walks[:, :5], 2 * walks[:, 0] + walks[:, 5]


def make_sparse(row_count, column_count):
    rng = np.random.default_rng(10)
    X = rng.random((row_count, column_count)) * (rng.random((row_count, column_count)) < 0.1)
    return scipy.sparse.csr_array(X), 5 * X[:, 3] - 4 * X[:, 9] + 0.2 * rng.normal(size=row_count)


def make_noise(row_count):
    values = np.random.default_rng(11).normal(size=(row_count, 7))
    return values[:, :6], values[:, 6]


def make_many_active(row_count):
    X, _ = make_friedman(row_count, 60, seed=12)
    return X, X[:, :20].sum(axis=1) + 0.5 * np.random.default_rng(13).normal(size=row_count)


def make_lazy_frame(row_count):
    X, y = make_friedman(row_count, 6, seed=14)
    return pl.DataFrame(X, schema=list("abcdef")).with_columns(y=y).lazy(), "y"


def make_ishigami(row_count, noise):
    data = datasets.ishigami(row_count, 5, noise=noise)
    return data.X, data.y


FRIEDMAN = partial(make_friedman, 1000, 10)
CORRELATED = partial(make_correlated, 800, 7)
MIXED = partial(make_mixed_frame, 1500)
WEIGHTS = np.random.default_rng(15).exponential(size=1000)

# Name: function of first_py, data factory, options, methods.
CASES = {
    "friedman": ("first", FRIEDMAN, {}, BOTH_METHODS),
    "few rows": ("first", partial(make_friedman, 40, 6), {}, BOTH_METHODS),
    "many rows": ("first", partial(make_friedman, 20_000, 12), {}, BOTH_METHODS),
    "sampled": ("first", partial(make_friedman, 300_000, 6), {"n_mc": 300}, BOTH_METHODS),
    "wide": ("first", partial(make_friedman, 300, 700), {}, BOTH_METHODS),
    "many active": ("first", partial(make_many_active, 2000), {}, BOTH_METHODS),
    "noise": ("first", partial(make_noise, 500), {}, BOTH_METHODS),
    "correlated": ("first", CORRELATED, {"importance": "shapley"}, BOTH_METHODS),
    "mixed": ("first", MIXED, {}, BOTH_METHODS),
    "tied": ("first", partial(make_tied, 5000), {"categorical": [4]}, BOTH_METHODS),
    "duplicated": ("first", partial(make_duplicated, 300, 5), {}, BOTH_METHODS),
    "two classes": ("first", partial(make_classes, 1200, 2), {}, BOTH_METHODS),
    "five classes": ("first", partial(make_classes, 1200, 5), {}, BOTH_METHODS),
    "outputs": ("first", partial(make_multiple_outputs, 700), {}, BOTH_METHODS),
    "groups": ("first", FRIEDMAN, {"groups": np.arange(1000) // 8}, BOTH_METHODS),
    "factor groups": ("first", FRIEDMAN, {"factor_groups": {"pair": [0, 7]}}, BOTH_METHODS),
    "limits": ("first", FRIEDMAN, {"include": [8], "max_factors": 4}, BOTH_METHODS),
    "one run": ("first", CORRELATED, {"n_forward": 1, "n_knn": 5, "rescale": False}, BOTH_METHODS),
    "twinning": ("first", FRIEDMAN, {"n_mc": 200, "twin_mc": True}, BOTH_METHODS),
    "random walks": ("first", partial(make_random_walks, 600), {}, BOTH_METHODS),
    "sparse": ("first", partial(make_sparse, 1000, 40), {}, BOTH_METHODS),
    "lazy": ("first", partial(make_lazy_frame, 280_000), {"n_mc": 100}, BOTH_METHODS),
    "time": ("first", FRIEDMAN, {"time": np.arange(1000) // 2}, DEFAULT_METHOD),
    "weights": ("first", FRIEDMAN, {"sample_weight": WEIGHTS}, DEFAULT_METHOD),
    "predict": ("first", CORRELATED, {"goal": "predict"}, DEFAULT_METHOD),
    "predict wide": ("first", partial(make_sparse, 200, 400), {"goal": "predict"}, DEFAULT_METHOD),
    "relevant": ("first", CORRELATED, {"goal": "relevant"}, DEFAULT_METHOD),
    "simulator": ("sensitivity", partial(make_ishigami, 200, 0), {"noise": False}, BOTH_METHODS),
    "dependent inputs": ("sensitivity", CORRELATED, {}, BOTH_METHODS),
    "output indices": ("sensitivity", partial(make_multiple_outputs, 300), {}, BOTH_METHODS),
    "noise indices": ("total_sobol", partial(make_noise, 300), {}, BOTH_METHODS),
    "mixed indices": ("first_order_sobol", MIXED, {}, BOTH_METHODS),
    "sampled shapley": ("shapley_effects", partial(make_correlated, 300, 12), {}, BOTH_METHODS),
    "ranking": ("rank_factors", partial(make_ishigami, 600, 1), {}, BOTH_METHODS),
    "dependent ranking": ("rank_factors", CORRELATED, {}, BOTH_METHODS),
    "substitutes": ("substitutes", CORRELATED, {}, BOTH_METHODS),
    "stability": ("stability", FRIEDMAN, {"n_subsamples": 6, "jitter": 0.1}, BOTH_METHODS),
}


def run_case(name, method):
    function_name, make_data, options, _ = CASES[name]
    return getattr(first_py, function_name)(*make_data(), method=method, **options)
