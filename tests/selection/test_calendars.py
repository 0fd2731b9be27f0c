"""The default method on series with calendar columns, and on panels that are stored by time."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

from first_py import first

pytestmark = pytest.mark.filterwarnings("ignore:Neighboring rows resemble")

DAYS = pd.date_range("2020-01-01", periods=730)
CALENDAR = pd.DataFrame(
    {"weekday": DAYS.dayofweek, "day": DAYS.day, "month": DAYS.month, "year": DAYS.year}
)


def draw_autoregression(rng, shape, coefficient=0.9):
    noise = lfilter([1], [1, -coefficient], rng.normal(size=shape), axis=0)
    return noise * (1 - coefficient**2) ** 0.5


@pytest.mark.parametrize(
    "X",
    [
        CALENDAR,
        CALENDAR[["month", "year"]],
        pd.DataFrame({"weekday": DAYS.day_name(), "month": DAYS.month_name()}),
    ],
    ids=["numbers", "slow_columns", "names"],
)
def test_calendar_does_not_explain_autocorrelated_noise(X):
    results = [
        first(X, draw_autoregression(rng, 730)) for rng in map(np.random.default_rng, range(8))
    ]
    assert all("order" in result.row_dependence for result in results)
    assert sum(bool(result.selected) for result in results) <= 1


def test_day_of_the_month_is_no_proxy_for_the_steps_between_months():
    signal = 2 * (CALENDAR["weekday"] > 4) + 2 * np.sin(CALENDAR["month"] / 2)
    rngs = map(np.random.default_rng, range(6))
    selections = [
        set(first(CALENDAR, signal + draw_autoregression(rng, 730)).selected) for rng in rngs
    ]
    assert all(selected <= {"weekday", "month"} for selected in selections)
    assert sum(len(selected) == 2 for selected in selections) >= 4


@pytest.mark.parametrize("noise", [0, 0.1, 1])
def test_sorted_grid_is_not_a_calendar(noise):
    X = np.array(list(product(np.linspace(-3, 3, 9), repeat=3)))
    y = np.sin(X[:, 2]) * (1 + X[:, 0] ** 2) + X[:, 1] * X[:, 2]
    y += noise * y.std() * np.random.default_rng(0).normal(size=len(y))
    assert first(X, y).row_dependence == ()


@pytest.mark.parametrize("slope", [0, 1])
def test_panel_that_is_stored_by_time_keeps_the_level(slope):
    selections = []
    for rng in map(np.random.default_rng, range(8)):
        series = draw_autoregression(rng, (20, 50, 5), 0.95).reshape(-1, 5)
        selections.append(first(series[:, 1:], series[:, 0] + slope * series[:, 1]).selected)
    assert sum(selected == ["x0"][:slope] for selected in selections) >= 7


@pytest.mark.filterwarnings("ignore:Column .* is a copy of y")
@pytest.mark.parametrize("period", [7, 30])
@pytest.mark.parametrize("noise", [0, 0.5])
def test_periodic_event_is_selected(period, noise):
    rng, is_event = np.random.default_rng(0), np.arange(1500) % period == 3
    X = np.column_stack([is_event, rng.normal(size=(1500, 2))])
    y = 5 * is_event + noise * rng.normal(size=1500)
    assert first(X, y, time=range(1500)).selected == ["x0"]


@pytest.mark.parametrize("layout", ["by_store", "by_day", "common_shock"])
def test_calendar_of_several_stores_does_not_explain_autocorrelated_noise(layout):
    X = CALENDAR.drop(columns="day").merge(pd.Series(list("abcdef"), name="store"), how="cross")
    false_count = 0
    for rng in map(np.random.default_rng, range(5)):
        y = draw_autoregression(rng, (730, 6))
        y = (y[:, :1] + rng.normal(size=y.shape) if layout == "common_shock" else y).ravel()
        rows = X.sort_values("store", kind="stable").index if layout == "by_store" else X.index
        false_count += bool(set(first(X.loc[rows], y[rows]).selected) - {"store"})
    assert false_count <= 1


def test_calendar_does_not_explain_a_persistent_event():
    for rng in map(np.random.default_rng, range(6)):
        with pytest.warns(UserWarning, match="takes them as a time series"):
            result = first(CALENDAR.drop(columns="day"), draw_autoregression(rng, 730) > 0)
        assert not result.selected


def test_replicates_with_independent_noise_are_still_merged():
    rng = np.random.default_rng(0)
    X = rng.random((60, 4)).repeat(10, axis=0)
    assert first(X, X[:, 0] + 0.3 * rng.normal(size=600)).row_dependence == ("replicates",)
