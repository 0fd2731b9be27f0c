"""`Selection.model`: accuracy on new rows, and new rows as users bring them."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit

from first_py import datasets, first


def draw_frame(row_count, seed):
    """Return a frame with a column of each type, and the mean of y."""
    rng = np.random.default_rng(seed)
    number, days = rng.normal(size=row_count), rng.integers(1000, size=row_count)
    city, grade = rng.integers(4, size=row_count), rng.integers(3, size=row_count)
    flag, is_missing = rng.random(row_count) < 0.4, rng.random(row_count) < 0.1
    frame = pd.DataFrame(
        {
            "number": np.where(is_missing, np.nan, number),
            "noise": rng.normal(size=row_count),
            "city": np.array(["Rome", "Oslo", "Lima", "Kyiv"])[city],
            "grade": pd.Categorical.from_codes(grade, ["low", "mid", "high"], ordered=True),
            "flag": flag,
            "day": pd.Timestamp("2020-01-01") + pd.to_timedelta(days, "D"),
            "serial": 2**60 + rng.integers(50, size=row_count),
        }
    )
    mean = np.where(is_missing, 2, np.sin(2 * number)) + np.array([0, 2, -1, 1])[city] * flag
    return frame, mean + grade + days / 400 + (frame["serial"].to_numpy() - 2**60) / 25


def add_noise(mean, scale=0.3):
    return mean + scale * np.random.default_rng(9).normal(size=mean.shape)


def compute_rmse(predictions, truth):
    return np.sqrt(np.mean((predictions - truth) ** 2))


@pytest.fixture(scope="module")
def frame_result():
    frame, mean = draw_frame(2000, 0)
    return first(frame, add_noise(mean))


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.from_pandas, pa.table])
def test_every_column_type_is_predicted_from_any_library(frame_result, convert):
    frame, mean = draw_frame(500, 1)
    assert compute_rmse(frame_result.model.predict(convert(frame)), mean) < 0.1


def test_prediction_of_a_row_does_not_depend_on_the_other_rows(frame_result):
    frame, _ = draw_frame(200, 2)
    singles = [frame_result.model.predict(frame.iloc[[row]])[0] for row in range(12)]
    np.testing.assert_allclose(singles, frame_result.model.predict(frame)[:12], atol=1e-4)


def test_frames_are_matched_by_name(frame_result):
    frame, _ = draw_frame(50, 3)
    rearranged = frame[frame.columns[::-1]].drop(columns="noise").assign(extra="text")
    model = frame_result.model
    np.testing.assert_array_equal(model.predict(rearranged), model.predict(frame))
    with pytest.raises(ValueError, match="'city'"):
        model.predict(frame.drop(columns="city"))
    with pytest.raises(TypeError, match="'day'"):
        model.predict(frame.assign(day="01.02.2020"))
    with pytest.raises(ValueError, match="3 columns"):
        model.predict(np.zeros((2, 3)))


def test_unseen_level_and_unseen_missing_value_get_the_mean_effect(frame_result):
    frame, _ = draw_frame(100, 4)
    model = frame_result.model
    by_city = [model.predict(frame.assign(city=city)) for city in frame["city"].unique()]
    for city in "Baku", None:
        assert compute_rmse(model.predict(frame.assign(city=city)), np.mean(by_city, axis=0)) < 0.1
    by_flag = [model.predict(frame.assign(flag=flag)) for flag in (False, True)]
    expected = np.average(by_flag, axis=0, weights=[0.6, 0.4])
    assert compute_rmse(model.predict(frame.assign(flag=None)), expected) < 0.1


def test_value_out_of_range_is_treated_as_the_nearest_end(frame_result):
    frame, _ = draw_frame(20, 5)
    largest = draw_frame(2000, 0)[0]["number"].max()
    expected = frame_result.model.predict(frame.assign(number=largest))
    for value in 1e300, np.inf:
        np.testing.assert_array_equal(
            frame_result.model.predict(frame.assign(number=value)), expected
        )


def test_model_ignores_later_changes_to_the_data():
    data = datasets.friedman(500, 6)
    X, y = data.X.copy(), data.y.copy()
    result = first(X, y)
    X[:], y[:] = 0, 0
    np.testing.assert_array_equal(
        result.model.predict(data.X), first(data.X, data.y).model.predict(data.X)
    )


def test_pickle_predicts_the_same_and_holds_no_training_rows():
    data = datasets.friedman(20_000, 6)
    result = first(data.X, data.y)
    stored = pickle.dumps(result)
    assert len(stored) < data.X.nbytes / 2
    restored = pickle.loads(stored).model
    np.testing.assert_array_equal(restored.predict(data.X[:99]), result.model.predict(data.X[:99]))


def test_explained_variance_is_near_the_held_out_score():
    train, test = (datasets.friedman(2000, 10, random_state=seed) for seed in (0, 1))
    result = first(train.X, train.y)
    assert result.model.score(test.X, test.y) == pytest.approx(result.explained_variance, abs=0.01)


@pytest.mark.parametrize("link", ["identity", "log"])
def test_predictive_intervals_cover(link):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(6000, 4))
    mean = np.exp(3 + 0.5 * X[:, 0] + 0.4 * X[:, 1]) if link == "log" else X[:, 0] * X[:, 1]
    y = rng.poisson(mean) if link == "log" else add_noise(mean)
    model = first(X[:2000], y[:2000]).model
    predictions, std = model.predict(X[2000:], return_std=True)
    assert model.link == link
    assert np.mean(np.abs(y[2000:] - predictions) < 1.96 * std) == pytest.approx(0.95, abs=0.02)


@pytest.mark.parametrize("labels", [["stayed", "churned"], [False, True], [7, 3]])
def test_probabilities_of_two_classes_follow_the_sorted_labels(labels):
    rng = np.random.default_rng(1)
    X = rng.normal(size=(3000, 5))
    probabilities = expit(2 * X[:, 0] - np.abs(X[:, 1]))
    model = first(X, np.array(labels)[(rng.random(3000) < probabilities).astype(int)]).model
    assert (model.classes.tolist(), model.link) == (sorted(labels), "logit")
    predicted = model.predict_proba(X)[:, sorted(labels).index(labels[1])]
    assert compute_rmse(predicted, probabilities) < 0.04
    assert model.predict(np.array([[3.0, 0, 0, 0, 0]])).tolist() == labels[1:]


def test_several_classes_are_predicted():
    rng = np.random.default_rng(2)
    X = rng.normal(size=(3000, 5))
    y = np.array(list("dacb"))[2 * (X[:, 0] > 0) + (X[:, 1] + X[:, 2] > 0)]
    model = first(X[:2000], y[:2000]).model
    np.testing.assert_allclose(model.predict_proba(X[2000:]).sum(axis=1), 1)
    assert np.mean(model.predict(X[2000:]) == y[2000:]) > 0.96
    assert model.score(X[2000:], y[2000:]) > 0.9


def test_several_outputs_are_predicted_in_their_own_units():
    X = np.random.default_rng(3).random((1500, 5))
    mean = np.column_stack([1e6 * np.sin(4 * X[:, 0]), 0 * X[:, 0] + 7, 1e-6 * X[:, 1] * X[:, 2]])
    predictions = first(X[:1000], mean[:1000]).model.predict(X[1000:])
    assert (np.std(predictions - mean[1000:], axis=0) <= 0.03 * mean.std(axis=0)).all()
    assert (predictions[:, 1] == 7).all()


def test_weights_define_the_population_that_is_predicted():
    rng = np.random.default_rng(4)
    X, is_heavy = rng.normal(size=(4000, 3)), rng.random(4000) < 0.5
    y = add_noise(np.where(is_heavy, 2, 1) * X[:, 0])
    model = first(X, y, sample_weight=np.where(is_heavy, 9, 1)).model
    assert np.diff(model.predict(np.array([[0.0, 0, 0], [1, 0, 0]]))) == pytest.approx(
        1.9, abs=0.08
    )


def test_merged_replicates_are_fitted_by_their_means():
    points = np.random.default_rng(5).random((150, 3))
    X = np.repeat(points, 30, axis=0)
    result = first(X, add_noise(3 * X[:, 0], scale=1))
    assert result.row_dependence == ("replicates",)
    predictions, std = result.model.predict(points, return_std=True)
    assert compute_rmse(predictions, 3 * points[:, 0]) < 0.07
    np.testing.assert_allclose(std, 1, atol=0.05)
    assert result.get_best_subset(1).score == pytest.approx(result.explained_variance, abs=0.02)


@pytest.mark.parametrize("scale", [1e-200, 1e200])
def test_spread_of_merged_replicates_counts_at_any_scale_of_y(scale):
    rng = np.random.default_rng(0)
    X = np.repeat(rng.normal(size=(100, 3)), 3, axis=0)
    y = X[:, 0] + rng.normal(size=len(X))
    expected, actual = first(X, y), first(X, scale * y)
    assert actual.held_out_scores.r_squared == pytest.approx(
        expected.held_out_scores.r_squared, abs=1e-4
    )
    expected_std, actual_std = (r.model.predict(X, return_std=True)[1] for r in (expected, actual))
    np.testing.assert_allclose(actual_std / scale, expected_std, rtol=1e-3)


def test_series_with_autocorrelated_errors_is_predicted():
    rng = np.random.default_rng(6)
    X = rng.normal(size=(2000, 4))
    errors = np.convolve(rng.normal(size=2000), 0.9 ** np.arange(60))[:2000]
    model = first(X, 2 * X[:, 0] + 0.3 * errors, time=np.arange(2000), goal="predict").model
    assert np.std(model.predict(X) - 2 * X[:, 0]) < 0.1


def test_step_is_as_sharp_as_the_search_found_it():
    X = np.random.default_rng(7).random((4000, 3))
    mean = 2.0 * (X[:, 0] > 0.5) * (X[:, 1] > 0.25)
    model = first(X[:3000], add_noise(mean[:3000], 0.2)).model
    assert np.median(np.abs(model.predict(X[3000:]) - mean[3000:])) < 0.02


def test_knn_smoother_follows_what_splines_cannot():
    X = np.random.default_rng(8).random((5000, 4))
    mean = np.sin(25 * (X[:, 0] + X[:, 1] ** 2))
    assert first(X[:4000], add_noise(mean[:4000])).model.score(X[4000:], mean[4000:]) > 0.85


def test_more_levels_than_lookup_tables_hold_are_predicted():
    rng = np.random.default_rng(9)
    codes, effects = rng.integers(800, size=20_000), rng.normal(size=800)
    X = pd.DataFrame({"shop": [f"shop {code}" for code in codes], "z": rng.normal(size=20_000)})
    model = first(X, add_noise(effects[codes], scale=1)).model
    assert compute_rmse(model.predict(X), effects[codes]) < 0.3


def test_many_weak_columns_are_predicted_together():
    rng = np.random.default_rng(10)
    X = (rng.random((1600, 400)) < 0.1) * 1.0
    mean = X @ rng.normal(size=400)
    X = scipy.sparse.csr_array(X)
    model = first(X[:600], add_noise(mean[:600], scale=2), goal="predict").model
    assert model.score(X[600:], mean[600:]) > 0.55


def test_rare_class_survives_the_limit_on_training_rows(monkeypatch):
    monkeypatch.setattr("first_py._prediction.training.MAX_TRAINING_ROWS", 4000)
    rng = np.random.default_rng(12)
    X = rng.normal(size=(30_000, 2))
    is_rare = X[:, 0] >= np.sort(X[:, 0])[-40]
    y = np.where(is_rare, "rare", np.where(X[:, 1] > rng.normal(size=30_000), "a", "b"))
    model = first(X, y).model
    probabilities = model.predict_proba(X)[:, 2]
    assert model.n_rows <= 4000
    assert probabilities[is_rare].mean() > 0.7
    assert probabilities.sum() == pytest.approx(40, rel=0.25)


def test_labels_of_several_types_are_classes():
    X = np.random.default_rng(13).random((300, 2))
    y = pd.Series(pd.Categorical.from_codes((3 * X[:, 0]).astype(int), [1, 2, "3+"], ordered=True))
    assert np.mean(first(X, y).model.predict(X) == y.to_numpy()) > 0.95


def test_offset_of_y_does_not_change_the_model():
    X = np.random.default_rng(14).normal(size=(1000, 2))
    y = add_noise(X[:, 0], scale=1)
    np.testing.assert_allclose(
        first(X, y + 1e9).model.predict(X) - 1e9, first(X, y).model.predict(X), atol=0.01
    )


def test_ordinal_levels_keep_their_order_in_new_rows():
    codes = np.random.default_rng(15).integers(5, size=1000)
    grades = pd.Series(pd.Categorical.from_codes(codes, list("edcba"), ordered=True))
    X, is_seen = pd.DataFrame({"grade": grades}), codes < 4
    model = first(X[is_seen], add_noise(3.0 * codes)[is_seen]).model
    np.testing.assert_allclose(model.predict(X[~is_seen]), 9, atol=0.1)
    X = add_noise(codes * 1.0, 0.1)[:, None]
    model = first(X, grades, task="regression").model
    assert model.score(X[codes > 0], grades[codes > 0]) > 0.95


def test_mismatched_new_data_is_refused():
    rng = np.random.default_rng(16)
    X = pd.DataFrame({"code": rng.integers(3, size=200), "z": rng.random(200)})
    y = pd.Series(add_noise(X["code"].to_numpy() * 1.0))
    model = first(X, y, categorical=["code"]).model
    with pytest.raises(TypeError, match="'code'"):
        model.predict(X.astype({"code": str}))
    with pytest.raises(ValueError, match="index"):
        model.score(X, y.sample(frac=1, random_state=0))
    with pytest.raises(TypeError, match="labels"):
        model.score(X, np.where(y > 1, "high", "low"))


def test_model_of_no_factors_predicts_the_mean():
    X, y = np.random.default_rng(11).normal(size=(2, 300, 3))
    result = first(X, y[:, 0])
    assert result.model.feature_names == []
    np.testing.assert_allclose(result.model.predict(X), y[:, 0].mean(), atol=1e-5)


@pytest.mark.parametrize(
    ("options", "pattern"),
    [
        ({"link": "log"}, "link='log'"),
        ({"link": "logit"}, "link='logit'"),
        ({"link": "probit"}, "link"),
        ({"link": "identity", "method": "published"}, "link"),
    ],
)
def test_unsuitable_link_is_refused(options, pattern):
    data = datasets.ishigami(100)
    with pytest.raises(ValueError, match=pattern):
        first(data.X, data.y, **options)


def test_published_method_has_no_model():
    data = datasets.ishigami(100)
    result = first(data.X, data.y, method="published")
    assert (result.model, result.equivalent_factors) == (None, None)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.filterwarnings("error::RuntimeWarning")
@settings(max_examples=60)
@given(
    seed=st.integers(0, 2**32),
    row_count=st.integers(6, 150),
    scale=st.sampled_from([1e-150, 1, 1e150]),
    kind=st.sampled_from(["numbers", "counts", "classes"]),
    goal=st.sampled_from(["needed", "predict"]),
)
def test_predictions_are_finite_and_within_the_range_of_y(seed, row_count, scale, kind, goal):
    rng = np.random.default_rng(seed)
    X = rng.standard_cauchy((2 * row_count, 4)).round(rng.integers(3))
    signal = np.tanh(X[:, 0]) + 0.2 * rng.normal(size=len(X))
    X[rng.random(X.shape) < 0.1] = np.nan
    y = {
        "numbers": scale * signal,
        "counts": rng.poisson(np.exp(3 * signal)) + np.arange(len(X)) % 3,
        "classes": np.array(list("abc"))[
            np.argsort(np.argsort(signal[:row_count])) * 3 // row_count
        ],
    }[kind][:row_count]
    model = first(scale * X[:row_count], y, goal=goal, categorical=[3]).model
    if model.classes is None:
        predictions, std = model.predict(scale * X, return_std=True)
        assert y.min() <= predictions.min() <= predictions.max() <= y.max()
        assert np.isfinite(std).all()
    else:
        np.testing.assert_allclose(model.predict_proba(scale * X).sum(axis=1), 1)


@pytest.mark.parametrize("library", ["pandas", "polars categorical", "polars enum"])
def test_categorical_codes_predict_as_their_labels(library):
    rng = np.random.default_rng(0)
    labels = rng.choice(np.array(["a", "b", "c", None]), 300)
    y = 2.0 * (labels == "a") - (labels == "c") + 4 * pd.isna(labels) + rng.normal(size=300)
    model = first(pd.DataFrame({"kind": labels}), y).model
    new_labels, levels = ["c", None, "unseen", "a", "c"], ["unused", "unseen", "c", "a"]
    if library == "pandas":
        frame = pd.DataFrame({"kind": pd.Categorical(new_labels, levels)})
    else:
        dtype = pl.Enum(levels) if library == "polars enum" else pl.Categorical
        frame = pl.DataFrame({"kind": new_labels}, {"kind": dtype})
    expected = model.predict(pd.DataFrame({"kind": new_labels}))
    assert len(np.unique(expected)) == 4
    np.testing.assert_array_equal(model.predict(frame), expected)


def test_std_of_an_unseen_level_includes_the_spread_among_levels():
    rng = np.random.default_rng(0)
    effects, codes = 3 * rng.normal(size=20), rng.integers(20, size=2000)
    X = pd.DataFrame({"shop": [f"shop {code}" for code in codes], "x": rng.normal(size=2000)})
    model = first(X, effects[codes] + X["x"] + rng.normal(size=2000)).model
    new_rows = pd.DataFrame({"shop": ["shop 3", "new shop"], "x": 0.0})
    expected = [1, np.hypot(1, effects.std())]
    np.testing.assert_allclose(model.predict(new_rows, return_std=True)[1], expected, rtol=0.1)


@pytest.mark.parametrize("values", [(-1, 1), (0.2, 0.7), (0, 5e12), (1, 2)])
@pytest.mark.parametrize("goal", ["needed", "predict"])
def test_any_two_numbers_give_the_model_of_a_flag(values, goal):
    rng = np.random.default_rng(0)
    is_set, others = rng.random(300) < 0.4, rng.normal(size=(300, 2))
    y = 3 * is_set + others[:, 0] + 0.3 * rng.normal(size=300)
    flags, X = (np.column_stack([np.take(v, is_set * 1), others]) for v in ((0, 1), values))
    expected, result = first(flags, y, goal=goal), first(X, y, goal=goal)
    np.testing.assert_allclose(result.model.predict(X), expected.model.predict(flags), atol=1e-4)
    assert result.held_out_scores.r_squared > 0.9
    assert result.effects["x0"].x.tolist() == list(values)
    new_rows = np.pad(
        [[values[0]], [np.mean(values)], [values[1]], [2 * values[1]]], [(0, 0), (0, 2)]
    )
    low, middle, high, beyond = result.model.predict(new_rows)
    assert [middle, beyond] == pytest.approx([(low + high) / 2, high], abs=1e-4)


@pytest.mark.parametrize("seed", range(4))
def test_levels_that_were_seen_once_are_predicted(seed):
    rng = np.random.default_rng(seed)
    means, codes = rng.uniform(size=400), rng.permutation(np.tile(np.arange(400), 2))
    X = pd.DataFrame({"code": pd.Categorical([f"c{code}" for code in codes])})
    model = first(X[:560], means[codes[:560]]).model
    is_single = (np.arange(800) >= 560) & np.isin(codes, codes[:560])
    assert model.score(X[is_single], means[codes[is_single]]) > 0.95
