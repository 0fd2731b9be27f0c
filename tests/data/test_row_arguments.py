"""One entry in `ROW_ARGUMENTS` is enough for an option to be read, validated and sampled."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest

from first_py import Options
from first_py._data.columns import read_column
from first_py._data.partitions import open_partitions
from first_py._data.reader import read_dataset
from first_py._data.row_arguments import ROW_ARGUMENTS, RowArgument
from first_py._data.sampling import HashSampler
from tests.data.helpers import draw_normal
from tests.support.large_table import LAZY_CONVERTERS, limit_sample_size

FRAME = pd.DataFrame(draw_normal(1000, 2), columns=["x", "y"]).eval("east = 2 * x\nnorth = 3 * x")
CONVERTERS = LAZY_CONVERTERS | {"pandas": lambda frame: frame}


@dataclass(frozen=True, kw_only=True)
class ExtendedOptions(Options):
    location: object = None


@pytest.fixture(autouse=True)
def add_argument(monkeypatch):
    def stack_columns(*columns):
        return np.array([column.values for column in columns])

    argument = RowArgument("location", "point", read_column, stack_columns, column_counts=(2, 3))
    monkeypatch.setitem(ROW_ARGUMENTS, "location", argument)


def read_sample(X, location):
    options = ExtendedOptions(location=location)
    with limit_sample_size(200):
        sampler = HashSampler(open_partitions(X, "y", options), options.create_rng())
        return read_dataset(sampler.draw_sample(1).arguments, options)


def assert_sampled_with_rows(data):
    assert data.inputs.names == ("x",)
    assert data.row_count < 300
    expected = np.outer([2, 3], data.inputs.numbers[0])
    np.testing.assert_array_equal(data.row_values["location"], expected)


@pytest.mark.parametrize("library", CONVERTERS)
def test_argument_may_name_several_columns(library):
    assert_sampled_with_rows(read_sample(CONVERTERS[library](FRAME), ["east", "north"]))


@pytest.mark.parametrize("convert", [pd.DataFrame, np.asarray, lambda frame: frame.values.tolist()])
def test_argument_may_be_a_table(convert):
    assert_sampled_with_rows(read_sample(FRAME[["x", "y"]], convert(FRAME[["east", "north"]])))


@pytest.mark.parametrize("library", CONVERTERS)
def test_argument_is_validated_in_every_row(library):
    frame = FRAME.assign(north=FRAME["north"].mask(FRAME.index == 999))
    with pytest.raises(ValueError, match="location is missing or infinite in 1 rows"):
        read_sample(CONVERTERS[library](frame), ["east", "north"])
    with pytest.raises(ValueError, match=r"location has 1 columns.*in 2 or 3 columns"):
        read_sample(CONVERTERS[library](FRAME), "east")
