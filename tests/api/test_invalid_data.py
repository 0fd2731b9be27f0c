"""Invalid data raises an error that names the argument or column at fault."""

import numpy as np
import pytest
from scipy import sparse

from first_py import first, total_sobol
from tests.support.public_functions import (
    ROW_COUNT,
    make_integer_data,
    make_uniform_data,
    parametrize_functions,
    raise_on_warnings,
)

pytestmark = raise_on_warnings

X, Y = make_integer_data()
# Each case holds the arguments that replace or extend X and Y, and the expected message.
INVALID_CASES = {
    "missing y": ({"y": Y.mask(Y.index < 7)}, "7 of 200 rows.*drop_missing_y"),
    "infinite X": ({"X": X.assign(x2=Y.mask(Y.index == 3, np.inf))}, "'x2'.*infinity"),
    "infinite y": ({"y": Y.mask(Y.index == 3, -np.inf)}, "y holds infinity"),
    "numeric strings": ({"X": X.assign(x2=Y.astype(str))}, "'x2'.*Convert.*categorical"),
    "decimal commas": ({"X": X.assign(x2=["1,5", "2,5"] * 100)}, "'x2'.*Convert.*categorical"),
    "constant y": ({"y": np.full(ROW_COUNT, 0.1)}, "y is constant"),
    "constant y up to rounding": ({"y": [0.3, 0.1 + 0.2] * 100}, "y is constant"),
    "two rows": ({"X": X[:2], "y": Y[:2]}, "At least 3 rows"),
    "singleton classes": ({"X": X[:4], "y": list("abcd")}, "At least 2 rows of a class"),
    "n_knn above row count": ({"n_knn": 201}, "At least 201 rows"),
    "length mismatch": ({"y": Y[1:]}, "200 rows but y has 199"),
    "permuted index": ({"y": Y[::-1]}, "another order"),
    "sparse y": ({"y": sparse.csr_array(np.ones((ROW_COUNT, 1)))}, "y is a sparse matrix"),
    "complex column": ({"X": X.assign(x2=1j * Y)}, "'x2'.*complex"),
    "nested column": ({"X": X.assign(x2=[[1, 2]] * ROW_COUNT)}, "'x2'.*nested"),
    "duplicate names": ({"X": X.set_axis(list("abca"), axis=1)}, "duplicate column names"),
    "unknown categorical": ({"categorical": "x9"}, "categorical.*unknown name 'x9'"),
    "overlapping factor_groups": ({"factor_groups": {"a": [0, 1], "b": [1]}}, "'x1' under two"),
    "regression on labels": ({"y": list("abcd") * 50, "task": "regression"}, "needs numbers"),
    "single group": ({"groups": [1] * ROW_COUNT}, "At least 2 groups"),
}


@parametrize_functions
@pytest.mark.parametrize(("arguments", "message"), INVALID_CASES.values(), ids=INVALID_CASES)
def test_error_names_the_cause(function, arguments, message):
    with pytest.raises((ValueError, TypeError), match=message):
        function(**{"X": X, "y": Y} | arguments)


def test_unknown_target_column_is_rejected():
    with pytest.raises(ValueError, match="y has the unknown name 'price'"):
        first(X, "price")


def test_target_column_name_requires_a_data_frame():
    with pytest.raises(TypeError, match="X must be a data frame"):
        first(X.to_numpy(), "x0")


@pytest.mark.parametrize(
    "misalign",
    [
        lambda X, y: (X.iloc[:-1], y.iloc[1:]),
        lambda X, y: (X.iloc[1:], y.iloc[2:].reindex(range(2, 1001), fill_value=0)),
        lambda X, y: (X.iloc[5:505], y.iloc[1::2]),
    ],
    ids=["shifted", "shifted and padded", "strided"],
)
def test_partially_overlapping_indexes_are_rejected(misalign):
    with pytest.raises(ValueError, match=r"overlap but differ.*Align them.*or pass arrays"):
        first(*misalign(*make_uniform_data()))


def test_target_that_varies_only_by_cancellation_error_is_rejected():
    X, _ = make_uniform_data()
    with pytest.raises(ValueError, match="y is constant"):
        total_sobol(X, (1000 * X["a"] + 0.3) - 1000 * X["a"])
