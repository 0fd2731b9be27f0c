"""The default method on right-censored durations."""

import pickle

import numpy as np
import pandas as pd
import pytest
from statsmodels.duration.hazard_regression import PHReg

from first_py import FirstRegressor, FirstSelector, compare, first, stability, total_sobol
from first_py._data.censoring import RiskSets, compute_concordance
from first_py._model.cox import fit_log_hazards
from workloads.dependent_rows import CENSORED_FAMILIES, draw_censored_table


def draw_table(seed=0, row_count=600):
    return draw_censored_table(np.random.default_rng(seed), "weibull", row_count)


def make_structured_target(durations, events):
    return np.array(list(zip(events, durations, strict=True)), [("event", "?"), ("time", "f8")])


@pytest.mark.parametrize("family", CENSORED_FAMILIES)
def test_cause_of_censoring_is_not_selected(family):
    draws = [draw_censored_table(np.random.default_rng(seed), family) for seed in range(100, 106)]
    supports = np.array([first(X, y, event=events).support for X, y, events in draws])
    assert supports[:, :2].all()
    assert supports[:, 2:].sum() <= 1
    assert first(*draws[0][:2]).support[2]


def test_cox_fit_matches_statsmodels():
    X, durations, events = draw_table()
    X, durations = X[:, :3] - X[:, :3].mean(axis=0), durations.round(2)
    log_hazards = fit_log_hazards(RiskSets.from_arrays(durations, events, None), X.T)
    assert log_hazards == pytest.approx(X @ PHReg(durations, X, events).fit().params, abs=0.02)


def test_concordance_matches_a_count_of_all_pairs():
    rng = np.random.default_rng(0)
    risks, durations, weights = rng.integers(1, 12, (3, 200))
    events = rng.random(200) < 0.6
    is_outlived = (durations[:, None] < durations) | ((durations[:, None] == durations) & ~events)
    pair_weights = np.outer(weights * events, weights) * is_outlived
    expected = np.average((1 + np.sign(risks[:, None] - risks)) / 2, weights=pair_weights)
    assert compute_concordance(risks, durations, events, weights) == pytest.approx(expected)


def test_model_predicts_hazard_ratios():
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.integers(2, size=4000), rng.normal(size=(4000, 2))])
    times = rng.exponential(size=4000) / (3 ** X[:, 0] * np.exp(0.7 * X[:, 1]))
    limits = rng.exponential(size=4000)
    durations, events = np.minimum(times, limits), times < limits
    result = first(X, durations, event=events)
    model = pickle.loads(pickle.dumps(result)).model
    risks = model.predict([[0, 0, 0], [1, 0, 0], [0, 1, 0]])
    assert risks[1:] / risks[0] == pytest.approx([3, np.exp(0.7)], rel=0.15)
    assert np.ptp(result.effects["x0"].mean) == pytest.approx(np.log(3), abs=0.15)
    assert model.link == "log"
    best = compute_concordance(np.log(3) * X[:, 0] + 0.7 * X[:, 1], durations, events)
    assert model.score(X, durations, events) == pytest.approx(best, abs=0.01)
    assert result.held_out_scores.concordance == pytest.approx(best, abs=0.01)
    assert result.held_out_scores.r_squared is None
    with pytest.raises(ValueError, match="score needs event"):
        model.score(X, durations)


def test_held_out_concordance_of_forced_noise_is_that_of_chance(tmp_path):
    rng = np.random.default_rng(0)
    X, durations, events = (
        rng.normal(size=(300, 6)),
        rng.exponential(size=300),
        rng.random(300) < 0.7,
    )
    result = first(X, durations, event=events, include=range(6))
    assert result.held_out_scores.concordance == pytest.approx(0.5, abs=0.05)
    result.write_report(tmp_path / "report.html")
    assert "(concordance)" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_event_reaches_every_interface():
    X, durations, events = draw_table()
    expected, y = first(X, durations, event=events), make_structured_target(durations, events)
    assert expected.is_censored
    assert "censored" in repr(expected)
    assert first(X, y) == expected
    assert first(X[::-1], durations[::-1], event=events[::-1].astype(int).tolist()) == expected
    frame = pd.DataFrame(X).add_prefix("x").assign(days=durations, died=events)
    assert first(frame, "days", event="died") == expected
    assert FirstSelector(goal="needed").fit(frame, "days", event="died").result_ == expected
    regressor = FirstRegressor(goal="needed").fit(X, y)
    assert regressor.score(X, y) == expected.model.score(frame.iloc[:, :8], durations, events)
    assert total_sobol(X, y).values.argmax() == 0
    assert stability(X, y, n_subsamples=2).frequency[0] == 1


def test_compare_scores_the_concordance():
    X, durations, events = draw_table()
    comparison = compare(X, durations, event=events, cv=2)
    assert comparison.metric == "1 - concordance"
    assert (comparison.error < 0.4).all()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"event": np.arange(60) % 2 + 1}, "event is neither True nor False, 1 nor 0, in 30 rows"),
        ({"event": ["dead", "alive"] * 30}, "event is neither"),
        ({"event": np.zeros(60, bool)}, "event is False in every row"),
        ({"event": [None] + [True] * 59}, "event is missing in 1 rows"),
        ({"event": np.ones(59)}, "60 rows but event has 59"),
        ({"y": np.arange(60.0) - 2}, "With event, y must be a duration.* 2 rows"),
        ({"y": ["a", "b"] * 30}, "With event, y must be one column of durations"),
        ({"link": "logit"}, "With event, link must be"),
    ],
)
def test_invalid_censoring_is_rejected(changes, message):
    X, durations, events = draw_table(row_count=60)
    with pytest.raises(ValueError, match=message):
        first(X, **{"y": durations, "event": events} | changes)


def test_published_method_refuses_row_options_by_name():
    X, durations, events = draw_table(row_count=60)
    options = {"event": events, "coordinates": X[:, :2], "weight_type": "relative"}
    for name, value in options.items():
        with pytest.raises(ValueError, match=f"published method takes no {name}"):
            first(X, durations, method="published", **{name: value})
    with pytest.raises(ValueError, match="published method takes no event"):
        first(X, make_structured_target(durations, events), method="published")
