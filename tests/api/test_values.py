"""Text, dates and labels as files bring them, through every public function."""

import datetime as dt

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import first_py
from first_py import FirstClassifier, FirstRegressor, first
from tests.support.large_table import limit_sample_size
from tests.support.public_functions import (
    PUBLIC_FUNCTIONS,
    ROW_COUNT,
    assert_estimates_close,
    make_integer_data,
    raise_on_warnings,
)

pytestmark = raise_on_warnings

X, Y = make_integer_data()
AMOUNTS = 1000 + 37.37 * X["x0"]
DATES = pd.Timestamp("2020-01-01") + pd.to_timedelta(25 * X["x0"], "h")
IS_HIGH = Y.to_numpy() > 180


def run_published(X, y, **options):
    return first(X, y, method="published", **options)


def run_sensitivity(X, y, **options):
    return first_py.sensitivity(X, y, **options).total


def run_compare(X, y, **options):
    rows = np.arange(len(y))
    return first_py.compare(X, y, cv=[(rows[::2], rows[1::2])], **options)


def fit_regressor(X, y, **options):
    return FirstRegressor(**options).fit(X, y).result_


def fit_classifier(X, y, **options):
    return FirstClassifier(**options).fit(X, y).result_


def parametrize_functions(*extra_functions):
    functions = [*PUBLIC_FUNCTIONS, run_published, run_sensitivity, *extra_functions]
    return pytest.mark.parametrize("function", functions, ids=lambda function: function.__name__)


NUMBER_FORMATS = {
    "dollars": "${:,.2f}".format,
    "euros": "{:.2f} €".format,
    "reais": "R$ {:.2f}".format,
    "negative pounds": "-£{:,.0f}".format,
    "spaces": lambda value: f"{value:,.2f}".replace(",", " ").replace(".", ","),
    "narrow spaces": lambda value: f"{value:,.0f}".replace(",", "\u202f"),
    "apostrophes": lambda value: f"{value:,.2f}".replace(",", "'"),
    "percent": "{:.0f}%".format,
    "accounting": "({:.2f})".format,
    "minus sign": "−{:.2f}".format,
    "currency code": "USD {:.2f}".format,
    "unit": "{:.0f} kg".format,
}


@pytest.mark.parametrize("format_number", NUMBER_FORMATS.values(), ids=NUMBER_FORMATS)
def test_formatted_numbers_are_rejected(format_number):
    text = AMOUNTS.map(format_number)
    with pytest.raises(ValueError, match=r"'x0' of X holds numbers as text.*`categorical`"):
        first(X.assign(x0=text), Y)
    with pytest.raises(ValueError, match="y holds numbers as text"):
        first(X, text)


@parametrize_functions(run_compare, fit_regressor, fit_classifier)
def test_every_function_rejects_amounts_as_text(function):
    with pytest.raises(ValueError, match=r"'x0' of X holds numbers as text.*'\$1,"):
        function(X.assign(x0=AMOUNTS.map("${:,.2f}".format)), IS_HIGH)


def test_prediction_and_linear_models_reject_amounts_as_text():
    text_frame = X.assign(x0=AMOUNTS.map("${:,.2f}".format))
    with pytest.raises(TypeError, match="'x0' of X held numbers"):
        first(X, Y).model.predict(text_frame)
    with pytest.raises(ValueError, match="as text"):
        first_py.linear.lm(text_frame, Y)


@pytest.mark.parametrize(
    "template",
    ["P{:03}", "LOT {}", "E{}.9", "{0}-{0}9", "(0, {}]", "{0}A{0}", "room {}", "{}_a", "1{}A"],
)
def test_codes_that_contain_digits_are_labels(template):
    codes = (X["x0"] // 4).map(template.format)
    assert first(X.assign(x0=codes), Y).effects["x0"].are_levels


ISO_FORMATS = {
    "space": lambda dates: dates.astype(str),
    "T": lambda dates: dates.dt.strftime("%Y-%m-%dT%H:%M:%S.%f"),
    "Z": lambda dates: dates.dt.strftime("%Y-%m-%dT%H:%MZ"),
    "daylight saving": lambda dates: dates.dt.tz_localize("UTC").dt.tz_convert("CET").astype(str),
}


@pytest.mark.parametrize("format_dates", ISO_FORMATS.values(), ids=ISO_FORMATS)
@pytest.mark.parametrize("convert", [pd.DataFrame, pl.from_pandas, pa.table])
def test_iso_text_acts_as_dates(format_dates, convert):
    dates = DATES.mask(DATES.index < 3)
    expected_frame, text_frame = X.assign(x0=dates), X.assign(x0=format_dates(dates))
    text_frame.loc[0, "x0"] = "NA"
    actual, expected = first(convert(text_frame), Y), first(expected_frame, Y)
    assert actual == expected
    np.testing.assert_array_equal(actual.effects["x0"].x, expected.effects["x0"].x)
    for model in actual.model, expected.model:
        predictions = expected.model.predict(expected_frame)
        np.testing.assert_allclose(model.predict(convert(text_frame)), predictions)
        np.testing.assert_allclose(model.predict(convert(text_frame[:1])), predictions[:1])
        np.testing.assert_allclose(model.predict(expected_frame), predictions)


@parametrize_functions(fit_regressor)
def test_every_function_reads_iso_text_as_dates(function):
    assert_estimates_close(
        function(X.assign(x0=DATES.astype(str)), Y), function(X.assign(x0=DATES), Y)
    )


def test_iso_text_serves_as_y_and_as_time():
    times = pd.Series(pd.date_range("2020", periods=ROW_COUNT))
    assert first(X, Y, time=times.astype(str)) == first(X, Y, time=times)
    dates = DATES + pd.to_timedelta(Y, "h")
    assert first(X, dates.astype(str)) == first(X, dates)


def test_iso_months_and_times_of_day_are_ordered():
    for values in DATES.dt.strftime("%Y-%m"), X["x0"].map(lambda x: f"{x // 6:02}:{x % 6}0"):
        assert not first(X.assign(x0=values), Y).effects["x0"].are_levels


def test_iso_text_listed_in_categorical_stays_labels():
    result = first(X.assign(x0=DATES.dt.strftime("%Y-%m")), Y, categorical="x0")
    assert result.effects["x0"].are_levels


@pytest.mark.parametrize(
    "date_format",
    ["%d.%m.%Y", "%m/%d/%y", "%Y/%m/%d %H:%M", "%d-%b-%Y", "%B %d, %Y", "%a, %d %b %Y", "%I:%M %p"],
)
def test_other_date_formats_must_be_parsed(date_format):
    text = DATES.dt.strftime(date_format)
    with pytest.warns(UserWarning, match="'x2' of X holds dates or times as text.*Parse"):
        first(X.assign(x2=text), Y)
    with pytest.raises(TypeError, match=r"time holds dates as text.*Parse"):
        first(X, Y, time=text)
    with pytest.raises(ValueError, match=r"y holds dates as text.*Parse"):
        first(X, text)
    with pytest.raises(TypeError, match=r"'x0' of X must hold dates.*Parse"):
        first(X.assign(x0=DATES), Y).model.predict(X.assign(x0=text))


@parametrize_functions(run_compare, fit_regressor, fit_classifier)
def test_every_function_reports_unparsed_dates_and_ignored_columns(function):
    frame = X.assign(x2=DATES.dt.strftime("%d.%m.%Y"), name=X.index.map("n{}".format), unit=1)
    with pytest.warns(UserWarning, match="'x2' of X holds dates"):
        result = function(frame.assign(empty=np.nan), IS_HIGH)
    assert result.ignored_columns == {
        "a different label in each row": ("name",),
        "constant or all missing": ("unit", "empty"),
    }
    for text in repr(result), result._repr_html_():
        assert "Ignored (a different label in each row): name." in text


def test_sensitivity_names_ignored_columns_once():
    assert repr(first_py.sensitivity(X.assign(unit=1), Y)).count("missing): unit.") == 1


@parametrize_functions(run_compare, fit_classifier)
def test_classes_that_differ_by_case_or_spaces_are_named(function):
    labels = np.where(IS_HIGH, np.where(X.index % 5, "Yes", "yes "), "No")
    with pytest.warns(UserWarning, match="y has labels that differ .* 'Yes' and 'yes '"):
        function(X, labels)


def test_levels_and_groups_that_differ_by_case_or_spaces_are_named():
    levels = np.array(["north", "North", "south", "west"])[X.index % 4]
    with pytest.warns(UserWarning, match="'x2' of X has labels .* 'North' and 'north'"):
        first(X.assign(x2=levels), Y)
    with pytest.warns(UserWarning, match="groups has labels .* 'North' and 'north'"):
        first(X, Y, groups=levels)
    first(X.assign(x2=np.array(["AA", "Aa", "aa"])[X.index % 3]), Y)


def test_new_rows_with_another_spelling_of_a_level_are_named():
    frame = X.assign(x0=np.where(X["x0"] > 50, "high", "low"))
    model = first(frame, Y).model
    with pytest.warns(UserWarning, match="'x0' of X has labels .* 'High ' and 'high'"):
        model.predict(frame.assign(x0="High "))
    model.predict(frame.assign(x0="other"))


def make_separated_codes():
    """Return integers whose mean does not depend on x0, though x0 tells 1 from 0 and 2."""
    return np.where(X["x0"] > 50, 1, 2 * np.random.default_rng(0).integers(2, size=ROW_COUNT))


@parametrize_functions(fit_classifier)
def test_categorical_containers_of_integers_are_classes(function):
    codes = make_separated_codes()
    expected = function(X, codes, task="classification")
    for y in pd.Categorical(codes), pd.CategoricalIndex(codes), pa.array(codes).dictionary_encode():
        assert_estimates_close(function(X, y), expected)


def test_categorical_container_pairs_rows_by_position_and_predicts_its_labels():
    codes = make_separated_codes()
    model = first(X.set_axis(X.index[::-1]), pd.Categorical(codes)).model
    assert model.classes.tolist() == [0, 1, 2]
    assert model.score(X, pd.Categorical(codes)) > 0.4


@parametrize_functions(run_compare)
def test_integers_that_a_column_tells_apart_give_a_message_about_task(function):
    with pytest.warns(UserWarning, match="'x0' of X tells them apart.*task='classification'"):
        function(X, make_separated_codes())


def test_message_about_task_is_given_beside_a_selected_factor():
    with pytest.warns(UserWarning, match="'x0' of X tells them apart"):
        assert first(X, make_separated_codes() + 4 * (X["x1"] > 50)).selected == ["x1"]


@pytest.mark.parametrize("seed", range(5))
def test_counts_ratings_and_explicit_regression_give_no_message_about_task(seed):
    rng = np.random.default_rng(seed)
    inputs = rng.normal(size=(1000, 1)) + rng.normal(size=(1000, 8))
    first(inputs, rng.poisson(np.exp(0.4 * inputs[:, 0])))
    first(inputs, np.digitize(inputs[:, 0] + rng.normal(size=1000), [-2, -1, 1, 2]))
    first(X, make_separated_codes(), task="regression")


@parametrize_functions(run_compare, fit_regressor)
def test_y_among_the_columns_is_named(function):
    with pytest.warns(UserWarning, match="'price' of X is a copy of y"):
        function(X.assign(price=Y), Y)


@pytest.mark.parametrize(
    ("column", "y"),
    [
        (Y, np.log(Y)),
        (-Y.astype(np.float32), Y),
        (Y, np.column_stack([X["x1"] + Y, Y])),
        (np.where(IS_HIGH, "yes", "no"), IS_HIGH),
        (np.digitize(Y, [150, 200]), np.array(list("bca"))[np.digitize(Y, [150, 200])]),
        (X.index % 50 == 7, np.where(X.index % 50 == 7, "rare", "common")),
    ],
    ids=["logarithm", "negated", "one output", "two labels", "three labels", "rare class"],
)
def test_transformed_copy_of_y_is_named(column, y):
    with pytest.warns(UserWarning, match="'leak' of X is a copy of y"):
        first(X.assign(leak=column), y)


def test_column_that_only_determines_y_is_not_a_copy():
    first(X, X["x0"] > 50)
    first(X, (X["x0"] - 50) ** 2)


def make_random_walks(row_count):
    """Return five random walks and an unrelated one, in a random row order, and their days."""
    rng = np.random.default_rng(0)
    walks, days = rng.normal(size=(row_count, 6)).cumsum(axis=0), rng.permutation(row_count)
    return pd.DataFrame(walks[days, :5]), walks[days, 5], days


INDEX_CONVERTERS = {
    "arrow timestamp": lambda index: index.astype("timestamp[s][pyarrow]"),
    "arrow date": lambda index: pd.Index(index.date, dtype="date32[pyarrow]"),
    "date objects": lambda index: pd.Index(index.date),
    "periods": lambda index: index.to_period("D"),
    "durations": lambda index: index - index[0],
    "iso text": lambda index: index.astype(str),
}


@pytest.fixture(params=["all rows", "sampled"])
def row_count(request):
    with limit_sample_size(400 if request.param == "sampled" else 10_000):
        yield 1600


@pytest.mark.parametrize("convert", INDEX_CONVERTERS.values(), ids=INDEX_CONVERTERS)
def test_any_index_of_dates_acts_as_a_datetime_index(convert, row_count):
    frame, y, days = make_random_walks(row_count)
    index = pd.DatetimeIndex(np.datetime64("2000-01-01", "s") + days * np.timedelta64(1, "D"))
    expected = first(frame.set_axis(index), y)
    assert (expected.selected, expected.row_dependence) == ([], ("time",))
    assert first(frame.set_axis(convert(index)), y) == expected


@pytest.mark.parametrize("dtype", ["datetime64[s]", "timestamp[s][pyarrow]", object])
@pytest.mark.parametrize("is_sorted", [True, False])
def test_index_with_a_missing_date_still_supplies_times(dtype, is_sorted, row_count):
    frame, y, days = make_random_walks(row_count)
    dates = [dt.datetime(2000, 1, 1) + dt.timedelta(int(day)) for day in days]
    dates[int(np.argmax(days == 700))] = None
    rows = np.argsort(days) if is_sorted else slice(None)
    frame = frame.set_axis(pd.Index(dates, dtype=dtype)).iloc[rows]
    with pytest.MonkeyPatch.context() as patch:
        messages = []
        patch.setattr("first_py._data.index_times.warn_user", messages.append)
        result = first(frame, y[rows])
    assert (result.selected, result.row_dependence) == ([], ("time",))
    assert result.n_rows == row_count
    if result.n_rows_searched == row_count:
        assert len(messages) == (not is_sorted)


@pytest.mark.parametrize("marker", ["NA", "", "?"])
def test_text_for_a_missing_class_is_named(marker):
    labels = np.where(X.index % 9, np.where(IS_HIGH, "yes", "none"), marker)
    with pytest.warns(UserWarning, match="y has the label .*drop_missing_y"):
        first(X, labels)


def test_warning_points_at_the_caller():
    with pytest.warns(UserWarning, match="copy of y") as records:
        first_py.total_sobol(X.assign(price=Y), Y)
    assert records[0].filename == __file__
