"""`FirstSelector`, alone and inside scikit-learn's meta-estimators."""

import copy
import inspect
import os
import pickle
import pydoc
import re
import subprocess
import sys
from dataclasses import fields

import joblib
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import sklearn
from scipy import sparse
from sklearn.datasets import load_digits
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import (
    GridSearchCV,
    GroupKFold,
    cross_val_score,
    cross_validate,
    train_test_split,
)
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.utils.estimator_checks import check_estimator

from first_py import FirstSelector, Options, datasets, first

FRAME_CONVERTERS = [pd.DataFrame, pl.from_pandas, pa.Table.from_pandas]
# The second scorer shows which process fitted each fold.
SCORERS = {"r2": "r2", "process_id": lambda estimator, X, y: os.getpid()}
ACTIVE_COLUMNS = ["size", "kind", "town"]


@pytest.fixture
def data():
    """A frame of mixed dtypes with missing values, and a y that depends on `ACTIVE_COLUMNS`."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {
            "size": np.where(rng.random(300) < 0.1, np.nan, rng.random(300)).astype("float32"),
            "noise": rng.random(300),
            "kind": pd.Categorical(rng.choice(list("abc"), 300)),
            "town": rng.choice(["here", "there"], 300),
        }
    )
    y = 3 * X["size"].fillna(2) + 2 * (X["kind"] == "b") + (X["town"] == "here")
    return X, y + 0.1 * rng.normal(size=300)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("method", ["calibrated", "published"])
def test_sklearn_estimator_checks_pass(method):
    # scikit-learn takes a weight as a count of copies.
    weight_type = "frequency" if method == "calibrated" else None
    selector = FirstSelector(method=method, weight_type=weight_type)
    checks = check_estimator(selector, on_skip=None, on_fail=None)
    failures = {
        check["check_name"]: check["exception"] for check in checks if check["status"] != "passed"
    }
    failures.pop("check_array_api_input", None)
    if method == "published":  # It rejects sample_weight.
        failures = {
            name: error
            for name, error in failures.items()
            if "no weights" not in f"{error} {error.__context__}"
        }
    assert failures == {}


def test_parameters_and_defaults_match_first():
    expected = {
        parameter.name: parameter.default
        for parameter in inspect.signature(first).parameters.values()
        if parameter.kind == parameter.KEYWORD_ONLY
    }
    expected |= {field.name: field.default for field in fields(Options)}
    for name in "groups", "sample_weight", "coordinates", "event":  # These are parameters of fit.
        del expected[name]
    assert FirstSelector().get_params() == expected | {"n_jobs": None, "goal": "predict"}


def test_help_shows_every_parameter_with_its_default():
    text = pydoc.plaintext.document(FirstSelector.__init__)
    for name, default in FirstSelector().get_params().items():
        assert re.search(rf"\b{name}: .* = {re.escape(repr(default))}", text), name


def test_constructor_rejects_unknown_and_positional_arguments():
    with pytest.raises(TypeError, match="n_neighbors"):
        FirstSelector(n_neighbors=3)
    with pytest.raises(TypeError, match="positional"):
        FirstSelector("needed")


class PlainSubclass(FirstSelector):
    """Inherits the generated constructor."""


class CustomConstructorSubclass(FirstSelector):
    """Adds a parameter, fixes another, and omits the rest."""

    def __init__(self, max_factors=None, label="default"):
        super().__init__(max_factors=max_factors, importance="shapley")
        self.label = label


@pytest.mark.parametrize(
    ("subclass", "parameters"),
    [
        (PlainSubclass, {"max_factors": 2, "importance": "shapley"}),
        (CustomConstructorSubclass, {"max_factors": 2, "label": "custom"}),
    ],
)
def test_subclass_can_be_cloned_and_fitted(data, subclass, parameters):
    cloned = sklearn.clone(subclass(**parameters))
    assert type(cloned) is subclass
    assert cloned.get_params().items() >= parameters.items()
    expected = first(*data, goal="predict", max_factors=2, importance="shapley")
    assert cloned.fit(*data).result_ == expected


def test_result_equals_result_of_first(data):
    options = {"max_factors": 2, "importance": "shapley", "include": "noise"}
    fitted = FirstSelector(**options).fit(*data)
    assert fitted.result_ == first(*data, goal="predict", **options)
    np.testing.assert_array_equal(fitted.feature_importances_, fitted.result_.importance)
    assert list(fitted.get_feature_names_out()) == ["size", "noise"]


@pytest.mark.parametrize("convert", FRAME_CONVERTERS)
def test_transform_preserves_library_dtypes_and_missing_values(data, convert):
    X, y = data
    transformed = FirstSelector().fit_transform(convert(X), y)
    assert type(transformed) is type(convert(X))
    assert transformed.equals(convert(X[ACTIVE_COLUMNS]))


@pytest.mark.parametrize("convert", FRAME_CONVERTERS)
@pytest.mark.parametrize("output", ["pandas", "polars"])
def test_set_output_preserves_dtypes_across_libraries(data, convert, output):
    X, y = data
    transformed = FirstSelector().set_output(transform=output).fit_transform(convert(X), y)
    if output == "polars":
        assert transformed.equals(pl.from_pandas(X[ACTIVE_COLUMNS]))
    else:
        pd.testing.assert_frame_equal(transformed, X[ACTIVE_COLUMNS], check_categorical=False)


def test_mixed_type_lists_preserve_numbers(data):
    X, y = data
    rows = X.fillna({"size": 2}).to_numpy().tolist()
    assert FirstSelector().fit_transform(rows, y)[0].tolist() == [rows[0][0], *rows[0][2:]]


@pytest.mark.parametrize(
    "convert", [*FRAME_CONVERTERS, lambda X: X.rename(columns=lambda name: ord(name[0]))]
)
def test_reordered_columns_are_rejected(data, convert):
    X, y = data
    fitted = FirstSelector().fit(convert(X), y)
    with pytest.raises(ValueError, match="same order"):
        fitted.transform(convert(X.iloc[:, ::-1]))


def test_factor_groups_map_back_to_columns(data):
    X, y = data
    X = pd.get_dummies(X, columns=["kind"])[["kind_c", "noise", "size", "kind_b", "town"]]
    fitted = FirstSelector(factor_groups={"kind": ["kind_b", "kind_c"]}).fit(X, y)
    kind, _, size, town = fitted.result_.importance
    assert fitted.get_support().tolist() == [True, False, True, True, True]
    assert fitted.feature_importances_.tolist() == [kind / 2, 0, size, kind / 2, town]


@pytest.mark.parametrize("convert", [*FRAME_CONVERTERS, np.asarray])
def test_empty_selection_warns_and_preserves_row_count(data, convert):
    X = convert(data[0][["noise"]])
    fitted = FirstSelector(goal="needed").fit(X, data[1])
    with pytest.warns(UserWarning, match="No features were selected"):
        assert fitted.transform(X).shape == (300, 0)


def test_warning_inside_pipeline_is_attributed_to_caller(data):
    X, y = data
    pipeline = make_pipeline(FirstSelector(goal="needed"), "passthrough")
    with pytest.warns(UserWarning, match="No features were selected") as caught_warnings:
        pipeline.fit(X[["noise"]], y)
    assert [warning.filename for warning in caught_warnings] == [__file__]


def test_transform_keeps_rows_whose_y_is_missing(data):
    X, y = data
    fitted = FirstSelector(drop_missing_y=True)
    assert len(fitted.fit_transform(X, y.mask(y.index < 10))) == 300
    assert fitted.result_.n_rows == 290


def test_grid_search_in_two_processes_preserves_categoricals(data):
    X, y = data
    pipeline = make_pipeline(FirstSelector(), HistGradientBoostingRegressor(max_iter=30))
    grid = {"firstselector__max_factors": [1, None]}
    search = GridSearchCV(
        pipeline, grid, scoring=SCORERS, refit="r2", cv=2, n_jobs=2, error_score="raise"
    )
    search.fit(X.astype({"town": "category"}), y)
    assert os.getpid() not in search.cv_results_["split0_test_process_id"]
    assert search.best_params_ == {"firstselector__max_factors": None}
    assert list(search.best_estimator_[0].get_feature_names_out()) == ACTIVE_COLUMNS
    assert search.best_estimator_[1].is_categorical_.tolist() == [False, True, True]


def test_metadata_routing_passes_groups():
    rng = np.random.default_rng(0)
    groups = np.repeat(np.arange(40), 10)
    X = np.column_stack([rng.random(400), rng.random(40)[groups]])
    y = 6 * X[:, 0] + rng.normal(size=40)[groups]
    assert FirstSelector(time=False).fit(X, y).get_support().all()
    with sklearn.config_context(enable_metadata_routing=True):
        pipeline = make_pipeline(FirstSelector().set_fit_request(groups=True), LinearRegression())
        scores = cross_validate(
            pipeline, X, y, cv=GroupKFold(2), params={"groups": groups}, return_estimator=True
        )
    assert [fit[0].get_support().tolist() for fit in scores["estimator"]] == [[True, False]] * 2


def test_default_n_jobs_follows_joblib_config(data, monkeypatch):
    n_jobs_values = []

    def record_n_jobs(X, y, **options):
        n_jobs_values.append(options["n_jobs"])
        return first(X, y)

    monkeypatch.setattr("first_py._estimator_base.first", record_n_jobs)
    FirstSelector().fit(*data)
    with joblib.parallel_config(n_jobs=3):
        FirstSelector().fit(*data)
        FirstSelector(n_jobs=2).fit(*data)
    assert n_jobs_values == [1, 3, 2]


@pytest.mark.parametrize("expression", ["FirstSelector", "compare([[1]], [1])"])
def test_import_error_without_sklearn_names_the_extra(expression):
    code = f"import sys; sys.modules['sklearn'] = None; import first_py; first_py.{expression}"
    process = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert re.search(r"^ImportError: .*'sklearn' extra", process.stderr, re.MULTILINE)


@pytest.mark.parametrize("convert", [pd.DataFrame, np.asarray])
def test_predict_goal_selects_at_least_one_column(convert):
    rng = np.random.default_rng(1)
    for X in rng.random((50, 3)), np.ones((50, 3)):
        transformed = FirstSelector().fit_transform(convert(X), rng.random(50))
        assert transformed.shape == (50, 1)


def test_zero_weight_is_equivalent_to_dropping_the_row(data):
    X, y = data
    weights = (np.arange(300) % 4).astype(float)
    dropped = FirstSelector().fit(
        X[weights > 0], y[weights > 0], sample_weight=weights[weights > 0]
    )
    assert FirstSelector().fit(X, y, sample_weight=weights).result_ == dropped.result_


def test_group_and_weight_columns_are_never_selected(data):
    X, y = data
    X = X.assign(site=np.arange(300) % 30, weight=1 + X["noise"])
    X = X[["weight", "size", "site", "noise", "kind", "town"]]
    fitted = FirstSelector().fit(X, y, groups="site", sample_weight="weight")
    assert list(fitted.transform(X)) == ACTIVE_COLUMNS
    assert (
        fitted.feature_importances_[[1, 4, 5]].tolist()
        == fitted.result_.importance[[0, 2, 3]].tolist()
    )


def test_metadata_routing_passes_sample_weight():
    rng = np.random.default_rng(0)
    X = rng.random((600, 2))
    has_weight = rng.random(600) < 0.5
    y = np.where(has_weight, *X.T) + 0.1 * rng.normal(size=600)
    with sklearn.config_context(enable_metadata_routing=True):
        steps = FirstSelector(goal="needed"), LinearRegression()
        pipeline = make_pipeline(*(step.set_fit_request(sample_weight=True) for step in steps))
        pipeline[1].set_score_request(sample_weight=True)
        params = {"sample_weight": np.where(has_weight, 1, 1e-5)}
        scores = cross_validate(pipeline, X, y, cv=2, params=params, return_estimator=True)
    assert [fit[0].get_support().tolist() for fit in scores["estimator"]] == [[True, False]] * 2


def test_sparse_input_gives_sparse_output():
    rng = np.random.default_rng(2)
    X = rng.integers(10, size=(1000, 3))
    y = 2 * (X[:, 1] == 4) + rng.normal(size=1000)
    pipeline = make_pipeline(OneHotEncoder(), FirstSelector(goal="needed"), LinearRegression())
    assert pipeline.fit(X, y)[:-1].get_feature_names_out().tolist() == ["x1_4"]
    assert sparse.issparse(pipeline[:-1].transform(X))


def test_integer_and_string_labels_give_similar_accuracy_on_digits():
    X, y = load_digits(return_X_y=True)
    X_train, X_test, y_train, y_test = train_test_split(X, y, train_size=600, random_state=0)

    def compute_accuracy(labels):
        pipeline = make_pipeline(FirstSelector(), KNeighborsClassifier())
        return pipeline.fit(X_train, labels[y_train]).score(X_test, labels[y_test])

    string_label_accuracy = compute_accuracy(np.array(list("abcdefghij")))
    assert compute_accuracy(np.arange(10)) >= max(string_label_accuracy - 0.005, 0.96)


def test_integer_y_works_as_equal_mean_classes_and_as_counts():
    rng = np.random.default_rng(3)
    X = rng.random((1000, 6))
    labels = np.where(X[:, 0] > 0.6, np.where(rng.random(1000) < 0.5, 0, 2), np.ones(1000, int))
    assert FirstSelector().fit(X, labels).get_support()[0]
    counts = rng.poisson(np.exp(2 * X[:, 1] + X[:, 3]))
    assert FirstSelector().fit(X, counts).result_.selected[:2] == ["x1", "x3"]


def count_executed_tasks(client):
    """Return the number of tasks that the workers of the Dask `client` have run."""
    return sum(client.run(lambda dask_worker: dask_worker.state.executed_count).values())


def test_clone_keeps_dask_client_and_runs_on_its_workers(dask_client):
    original = FirstSelector(backend=dask_client, method="published", n_forward=1)
    cloned = sklearn.clone(make_pipeline(original))[0]
    assert cloned is not original
    assert cloned.backend is original.backend is dask_client
    assert cloned.n_forward == 1

    data = datasets.friedman(100_000, 12)  # A smaller table would be processed locally.
    initial_task_count = count_executed_tasks(dask_client)
    cloned.fit(data.X, data.y)
    assert count_executed_tasks(dask_client) > initial_task_count
    assert cloned.get_support(indices=True).tolist() == list(data.active)

    restored = pickle.loads(pickle.dumps(cloned))
    assert restored.result_ == cloned.result_
    assert restored.fit(data.X, data.y).result_ == cloned.result_


@pytest.mark.parametrize("copy_selector", [copy.copy, copy.deepcopy])
def test_copy_keeps_dask_client(dask_client, copy_selector):
    original = FirstSelector(backend=dask_client, include=["a"])
    duplicate = copy_selector(original)
    assert duplicate is not original
    assert duplicate.backend is dask_client
    assert duplicate.get_params() == original.get_params()
    assert (duplicate.include is original.include) == (copy_selector is copy.copy)


def test_pickle_stores_auto_instead_of_dask_client(dask_client):
    original = FirstSelector(backend=dask_client, alpha=0.02)
    restored = pickle.loads(pickle.dumps(original))
    assert restored.get_params() == original.get_params() | {"backend": "auto"}
    assert original.backend is dask_client


def test_pickle_keeps_named_backend():
    assert pickle.loads(pickle.dumps(FirstSelector(backend="threads"))).backend == "threads"


def test_cross_validation_in_two_processes_accepts_dask_client(dask_client):
    data = datasets.friedman(300, 8)
    pipeline = make_pipeline(FirstSelector(), LinearRegression())
    expected = cross_val_score(pipeline, data.X, data.y, cv=2)
    pipeline.set_params(firstselector__backend=dask_client)
    scores = cross_validate(
        pipeline, data.X, data.y, scoring=SCORERS, cv=2, n_jobs=2, error_score="raise"
    )
    assert os.getpid() not in scores["test_process_id"]
    np.testing.assert_allclose(scores["test_r2"], expected, rtol=1e-12)
