"""The audit sample finds rare values with a large effect, and nothing in other tables."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

from first_py import Options
from first_py._data import rare_values
from first_py._data.loading import SampleLoader

ROW_COUNT = 400_000
RNG = np.random.default_rng(0)
X0, X1, NOISE = RNG.normal(size=(3, ROW_COUNT))
IS_RARE = np.arange(ROW_COUNT) % 10_000 == 0


def count_required_rows(frame):
    options = Options(time=False)
    sampler = SampleLoader(frame, "y", options, options.create_rng()).sampler
    sampler.draw_sample(1)
    return sampler.required_row_count


@pytest.mark.parametrize(
    "column",
    [
        IS_RARE,
        np.where(IS_RARE, np.nan, X1),
        np.where(IS_RARE, 6 + NOISE / 10, X1),
        IS_RARE * X1,
        np.where(IS_RARE, 2.5, np.round(X1 * 3)),
        pd.Categorical.from_codes(np.where(IS_RARE, 2, X1 > 0), list("abc")),
    ],
    ids=["flag", "missing", "tail", "mostly zero", "interior value", "level"],
)
def test_rare_value_with_a_large_effect_requires_most_rows(column):
    frame = pd.DataFrame({"x0": X0, "rare": column, "y": X0 + 6 * IS_RARE + 0.3 * NOISE})
    assert count_required_rows(frame) >= ROW_COUNT / 2
    assert count_required_rows(pl.from_pandas(frame[::-1]).lazy()) == count_required_rows(frame)


def test_rare_value_that_only_interacts_requires_most_rows():
    frame = pd.DataFrame({"x0": X0, "x1": X1, "rare": IS_RARE, "y": X0 + 6 * IS_RARE * X1})
    assert count_required_rows(frame) >= ROW_COUNT / 2


@pytest.mark.parametrize(
    "y",
    [X0 + NOISE, X0, X0 * X1, X0**2, X0 + RNG.standard_t(3, ROW_COUNT), X0 + NOISE > 3],
    ids=["linear", "exact", "product", "square", "heavy tails", "rare class"],
)
def test_table_without_such_values_requires_nothing(y):
    assert count_required_rows(pd.DataFrame({"x0": X0, "x1": X1, "rare": IS_RARE, "y": y})) == 0


def test_random_effect_of_a_small_group_is_no_rare_value():
    groups = np.arange(ROW_COUNT) // 50
    frame = pd.DataFrame({"by_group": X1[groups], "y": X0[groups] + NOISE, "site": groups})
    options = Options(time=False, groups="site")
    loader = SampleLoader(frame, "y", options, options.create_rng())
    table = loader.load_sample()
    assert rare_values.count_required_rows(rare_values.draw_audit_sample(table), ROW_COUNT) == 0
