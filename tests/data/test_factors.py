"""Resolving column names and positions, and `factor_groups`."""

import numpy as np
import pytest

from first_py._data import group_columns_by_factor, resolve_indices
from tests.data.helpers import (
    draw_normal,
    encode_table,
)


def test_factors_are_ordered_by_their_first_column():
    X, groups = draw_normal(9, 5), {"pair": ["x3", 1, 2]}
    X[:, 2] = 0
    table = encode_table(X, factor_groups=groups)
    assert table.features.names == ("x0", "pair", "x4")
    assert table.features.factor_columns == ((0,), (1, 2), (3,))
    assert group_columns_by_factor(encode_table(X).features.names, groups) == {
        "x0": (0,),
        "pair": (1, 2, 3),
        "x4": (4,),
    }


@pytest.mark.parametrize(
    ("groups", "message"),
    [
        ({"f": [0], "g": [0, 1]}, "'a' under two factors"),
        ({"f": []}, "is empty"),
        ({"b": [0]}, "another factor has"),
        ({"f": ["z"]}, r"factor_groups\['f'\] has the unknown name 'z'"),
        ([[0, 1]], "must map"),
    ],
)
def test_invalid_factor_groups_are_rejected(groups, message):
    with pytest.raises((ValueError, TypeError), match=message):
        group_columns_by_factor(["a", "b"], groups)


def test_names_and_positions_resolve_to_indices():
    names = ["age", "b", "0"]
    assert resolve_indices(names, None, "include") == ()
    assert resolve_indices(names, "age", "include") == (0,)
    assert resolve_indices(names, ["0", np.int64(1), "b"], "include") == (2, 1)
    assert resolve_indices(names, np.array([2, 1]), "include") == (2, 1)
    for selection in ["z", 3, -1, 0, [True, False], 1.5]:
        with pytest.raises((ValueError, TypeError), match=r"^include "):
            resolve_indices(names, selection, "include")
