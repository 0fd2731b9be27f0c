"""Tables with few rows, or with more columns than rows."""

import numpy as np
import pytest

from first_py import first, linear
from tests.support.public_functions import raise_on_warnings, select_names
from workloads.real_tables import load_frame


@pytest.mark.parametrize(
    ("dataset_name", "target_name", "expected"),
    [("cement", "y", {"x1", "x4"}), ("hills", "time", {"dist", "climb"})],
)
def test_known_factors_are_selected_or_tentative(dataset_name, target_name, expected):
    result = first(load_frame("MASS", dataset_name), target_name)
    assert result.selected
    assert expected <= {*result.selected, *result.tentative}


def test_genes_are_selected_for_14_classes_in_64_rows():
    assert first(load_frame("ISLR", "NCI60"), "labs").selected


@raise_on_warnings
def test_active_factor_is_selected_with_more_columns_than_rows():
    rng = np.random.default_rng(0)
    row_count = 60
    X = rng.normal(size=(row_count, 150))
    y = 3 * X[:, 100] + rng.normal(size=row_count)
    assert select_names(X, y) == {"x100"}
    terms = linear.stepwise(X, y).terms
    assert "x100" in terms
    assert len(terms) <= row_count - 2
