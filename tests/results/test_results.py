"""Results as data: equality, immutability, accessors and conversion to pandas."""

import copy
import dataclasses
import pickle
import sys

import numpy as np
import pytest

from first_py.results import Step
from tests.results.factories import RESULT_TYPES, make_result, make_selection


@pytest.mark.parametrize("result_type", RESULT_TYPES)
@pytest.mark.parametrize(
    "copy_result", [copy.deepcopy, lambda result: pickle.loads(pickle.dumps(result, 4))]
)
def test_copies_are_equal_and_immutable(result_type, copy_result):
    result = make_result(result_type)
    assert copy_result(result) == result
    assert result != make_result(result_type, ("a", "b", "d"))
    for record in (result, copy_result(result)):
        for name, value in vars(record).items():
            with pytest.raises(dataclasses.FrozenInstanceError):
                setattr(record, name, value)
            if isinstance(value, np.ndarray):
                assert not value.flags.writeable


def test_equality_compares_arrays_and_treats_nan_as_equal():
    assert make_selection(("a",), [0.5]) != make_selection(("a",), [0.5], std_error=[0.3])
    nan_error = {"std_error": [np.nan]}
    assert make_selection(("a",), [0.5], **nan_error) == make_selection(("a",), [0.5], **nan_error)


def test_constructor_copies_input_array():
    scores = np.array([0.1])
    step = Step("add", ("a",), "helps", 0.1, ("a",), scores)
    scores[0] = 7
    assert step.scores.tolist() == [0.1]


def test_selected_is_sorted_by_importance_then_column_index():
    result = make_selection(tuple("abcde"), [0, 0.2, 0, 0.7, 0.2], [False, True, True, True, True])
    assert result.selected == ["d", "b", "e", "c"]


def test_selection_frame_has_all_factors_in_column_order():
    frame = make_selection(("a", "b"), [0, 0.5]).to_frame()
    assert frame.to_dict("index") == {
        "a": {"importance": 0, "std_error": 0, "selected": False},
        "b": {"importance": 0.5, "std_error": 0.05, "selected": True},
    }
    frame.loc["a", "importance"] = 1  # Raises if the frame shares the read-only array.


def test_to_frame_without_pandas_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "pandas", None)
    with pytest.raises(ImportError, match="'formula' extra"):
        make_result("indices").to_frame()


def test_substitutes_are_indexed_by_factor_name():
    result = make_result("substitutes")
    assert result["b"] is result.entries[1]
    assert list(result) == list(result.entries)
    assert "b" in result
    assert "z" not in result
    with pytest.raises(KeyError, match=r"'z' is not .* \(a, b, c\)"):
        result["z"]
