"""`BatchEncoder` gives the rows of a batch the bins and the response that the sample has."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from first_py._data.loading import SampleLoader
from first_py._kernels.histogram import BIN_SUBDIVISIONS
from first_py._model.basis import MISSING_BIN
from first_py._model.binning import LEVEL_BINS
from first_py._model.dataset import BinnedDataset
from first_py._streaming.encoder import BatchEncoder
from first_py.options import Options

ALL_ROWS = slice(None)


def fit_encoder(X, y, **options):
    """Return the data set of `X` and `y`, their batch, and the encoder learned from both."""
    loader = SampleLoader(X, y, Options(time=False, **options), np.random.default_rng(0))
    dataset, batch = BinnedDataset(loader.load_sample()), loader.sampler.partitions.full_batch
    return dataset, batch, BatchEncoder.fit(dataset, batch, loader.source.input_indices)


def draw_frame(rng, row_count):
    normal = rng.normal(size=(5, row_count))
    return pd.DataFrame(
        {
            "constant": 1.0,
            "normal": normal[0],
            "skewed": np.exp(5 * normal[1]),
            "huge": 1e307 * normal[2],
            "zero-inflated": normal[3].clip(0),
            "missing": np.where(normal[4] > 0.5, np.nan, normal[4]),
            "count": rng.poisson(2, row_count),
            "flag": rng.random(row_count) < 0.1,
            "label": rng.choice(["a", "b", "c", None], row_count),
            "many labels": pd.Categorical(rng.integers(400, size=row_count)),
            "ordinal": pd.Categorical.from_codes(rng.integers(3, size=row_count), [*"cab"], True),
            "date": pd.to_datetime(rng.integers(20_000, size=row_count), unit="D"),
        }
    )


@settings(max_examples=10)
@given(st.integers(0, 2**32), st.integers(200, 3000))
def test_sample_rows_get_their_own_bins(seed, row_count):
    rng = np.random.default_rng(seed)
    dataset, batch, encoder = fit_encoder(draw_frame(rng, row_count), rng.normal(size=row_count))
    binned_values = encoder.encode_inputs(batch, dataset.table.rows.source_indices)
    expected = dataset.bins.binned_values
    assert_array_equal(binned_values // BIN_SUBDIVISIONS, expected // BIN_SUBDIVISIONS)


@pytest.mark.parametrize(
    "draw_target",
    [
        lambda rng: 1e9 + rng.normal(size=500),
        lambda rng: rng.random(500) < 0.3,
        lambda rng: rng.choice(["yes", "no"], 500),
        lambda rng: rng.choice(["a", "b", "c"], 500),
        lambda rng: rng.normal(size=(500, 3)) * [1e-6, 0, 1e6],
    ],
)
def test_sample_rows_get_their_own_response(draw_target):
    rng = np.random.default_rng(0)
    dataset, batch, encoder = fit_encoder(rng.normal(size=(500, 2)), draw_target(rng))
    response = encoder.encode_response(batch, dataset.table.rows.source_indices)
    assert_allclose(response, dataset.response, atol=1e-6)


def test_new_values_are_clipped_and_new_labels_get_no_level():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"number": rng.random(500), "label": rng.choice(["a", "b"], 500)})
    dataset, _, encoder = fit_encoder(X, rng.normal(size=500))
    new_rows = pd.DataFrame({"number": [-5, 5, np.nan], "label": ["c", "a", None]})
    numbers, labels = encoder.encode_inputs(fit_encoder(new_rows, [1, 2, 3])[1], ALL_ROWS)
    known_numbers, known_labels = dataset.bins.binned_values
    expected = [known_numbers.min(), known_numbers.max(), MISSING_BIN * BIN_SUBDIVISIONS]
    assert_allclose(numbers, expected, atol=1)
    assert labels[0] == labels[2] == LEVEL_BINS[-1] * BIN_SUBDIVISIONS
    assert labels[1] in known_labels


def test_column_whose_numbers_do_not_determine_its_bins_is_refused():
    rng = np.random.default_rng(0)
    X, y = rng.random((2000, 2)), rng.random(2000)
    dataset, _, _ = fit_encoder(X, y)
    unrelated_batch = fit_encoder(rng.random(X.shape), y)[1]
    assert BatchEncoder.fit(dataset, unrelated_batch, np.arange(2)) is None
