"""`Sensitivity.model`, `suggest_runs` and `plot_convergence`."""

import pickle

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from first_py import FittedModel, SurrogateModel, sensitivity, total_sobol
from workloads.engineering import MODELS, UNIT


@pytest.fixture(scope="module")
def epidemic_result():
    model = MODELS["epidemic"]
    return sensitivity(*model.draw_runs(120, 10), distributions=model.distributions)


@pytest.fixture
def mixed_frame(rng):
    return pd.DataFrame(
        {
            "length": rng.random(150),
            "material": rng.choice(["steel", "wood", "glass"], 150),
            7: rng.integers(1, 200, 150),
            "gap": np.where(rng.random(150) < 0.2, np.nan, rng.random(150)),
            "version": 2.0,
        }
    )


def compute_mixed_response(X):
    return X["length"] ** 2 + (X["material"] == "wood") + X[7] / 100 + X["gap"].fillna(2)


def test_predictive_intervals_cover_new_runs(epidemic_result):
    X, y = MODELS["epidemic"].draw_runs(1000, 11)
    model = epidemic_result.model
    predictions, stds = model.predict(X, return_std=True)
    assert np.mean(np.abs(predictions - y) <= 1.96 * stds) >= 0.9
    assert np.median(stds) < 0.05 * y.std()
    assert 1 - model.loo_score == pytest.approx(1 - model.score(X, y), abs=0.001)


def test_contributions_add_up_and_split_interaction_evenly(rng):
    X = rng.uniform(-1, 1, (60, 3))
    y = X[:, 0] * X[:, 1] + X[:, 2]
    model = sensitivity(X, y, distributions=[stats.uniform(-1, 2)] * 3).model
    explanation = model.explain_rows(X[:5])
    half = X[:5, 0] * X[:5, 1] / 2
    assert_allclose(explanation.values, np.column_stack([half, half, X[:5, 2]]), atol=0.01)
    totals = explanation.base_values + explanation.values.sum(axis=1)
    assert_allclose(totals, model.predict(X[:5]), atol=1e-6)


def test_pickle_predicts_and_suggests_without_runs(epidemic_result):
    X, _ = MODELS["epidemic"].draw_runs(120, 10)
    payload = pickle.dumps(epidemic_result)
    restored = pickle.loads(payload)
    assert b"first_py._" not in payload
    assert restored == epidemic_result
    assert_array_equal(restored.model.predict(X, True), epidemic_result.model.predict(X, True))
    assert_array_equal(restored.suggest_runs(3), epidemic_result.suggest_runs(3))
    with pytest.raises(ValueError, match="no runs to refit"):
        restored.plot_convergence()


def test_model_of_mixed_frame_ignores_later_changes_to_it(mixed_frame):
    result = sensitivity(mixed_frame[:110], compute_mixed_response(mixed_frame[:110]))
    new_rows = mixed_frame[110:].copy()
    mixed_frame.loc[:, "length"] = 0.0
    assert result.model.score(new_rows.iloc[:, ::-1], compute_mixed_response(new_rows)) > 0.995
    assert np.isfinite(result.model.predict(new_rows.assign(material="stone", length=np.nan))).all()


def test_suggested_runs_have_columns_and_types_of_frame(mixed_frame):
    runs = sensitivity(mixed_frame, compute_mixed_response(mixed_frame)).suggest_runs(20)
    assert runs.dtypes.to_dict() == mixed_frame.dtypes.to_dict()
    assert set(runs["material"]) <= {"steel", "wood", "glass"}
    assert runs["length"].between(0, 1).all()
    assert (runs["version"] == 2).all()


def test_suggested_runs_keep_frame_library(rng):
    X = pl.DataFrame({"a": rng.random(40), "b": rng.random(40)})
    assert sensitivity(X, X["a"] * X["b"]).suggest_runs(5).schema == X.schema


def test_suggested_runs_locate_edge_better_than_random_ones(rng):
    model = MODELS["regime_switch"]
    X, y = model.draw_runs(60, 10)
    suggested = sensitivity(X, y, distributions=model.distributions).suggest_runs(60)
    errors = []
    for added in suggested, rng.random(X.shape):
        runs = np.vstack([X, added])
        errors.append(
            total_sobol(
                runs, model.evaluate(runs), distributions=model.distributions
            ).std_error.max()
        )
    assert errors[0] < 0.6 * errors[1]


def test_model_of_several_outputs_keeps_constant_ones(rng):
    X = rng.random((60, 2))
    y = np.column_stack([X[:, 0] ** 2, np.full(60, 3.0), np.exp(X.sum(axis=1))])
    assert_allclose(sensitivity(X, y, distributions=[UNIT] * 2).model.predict(X), y, atol=0.002)


def test_dependent_inputs_get_selection_model(rng):
    X = rng.normal(size=(400, 3)) + rng.normal(size=(400, 1))
    result = sensitivity(X, X[:, 0] + X[:, 1])
    assert isinstance(result.model, FittedModel)
    assert not isinstance(result.model, SurrogateModel)
    assert result.model.score(X, X[:, 0] + X[:, 1]) > 0.98
    with pytest.raises(ValueError, match="Pass distributions"):
        result.suggest_runs(5)


def test_published_method_has_no_model(rng):
    X = rng.random((50, 2))
    result = sensitivity(X, X[:, 0], method="published")
    assert result.model is None
    with pytest.raises(ValueError, match="suggest_runs needs a model"):
        result.suggest_runs(5)


@pytest.mark.parametrize("distributions", [None, [UNIT] * 3])
def test_convergence_ends_at_result_with_narrowing_intervals(distributions, rng):
    X = rng.random((300, 3))
    result = sensitivity(X, X @ [1, 3, 0] + 0.3 * rng.normal(size=300), distributions=distributions)
    ax = result.plot_convergence()
    run_counts, values = ax.lines[0].get_data()
    band = ax.collections[0].get_paths()[0].vertices
    plt.close(ax.figure)
    assert (len(run_counts), run_counts[-1], values[-1]) == (7, 300, result.total["x1"])
    assert_allclose(values, 0.9, atol=0.15)
    first_width, last_width = (
        np.ptp(band[band[:, 0] == count, 1]) for count in run_counts[[0, -1]]
    )
    assert first_width > 2 * last_width
