"""Builders and assertions for tests of `prepare_table`."""

import dataclasses

import numpy as np
import pytest

from tests.support.tables import make_table

parametrize_methods = pytest.mark.parametrize("method", ["calibrated", "published"])
parametrize_encodings = pytest.mark.parametrize(
    "options",
    [{}, {"method": "published"}, {"rescale": False}],
    ids=["ranks", "published", "units"],
)


def draw_normal(*shape, seed=0):
    """Return standard normal values, which are the same for the same `shape` and `seed`."""
    return np.random.default_rng([seed, *shape]).normal(size=shape)


def encode_table(X, y=None, **options):
    """Encode `X` and `y` under `options`. The default `y` is the row index."""
    return make_table(X, np.arange(len(X)) if y is None else y, **options)


def encode_column(values, **options):
    """Encode an X whose only column is `values`."""
    return encode_table(np.asanyarray(values)[:, None], **options)


def get_values_in_input_order(table):
    """Return the feature values of `table`, which must have the default y, in input row order."""
    return table.features.values[:, np.argsort(table.target.values[:, 0])]


def assert_tables_equal(actual, expected, *, ignored_fields=()):
    """Assert that all fields are identical, except `ignored_fields` and the input row indices."""
    for part in dataclasses.fields(expected):
        actual_part, expected_part = getattr(actual, part.name), getattr(expected, part.name)
        for field in dataclasses.fields(expected_part):
            if field.name in (*ignored_fields, "source_indices"):
                continue
            actual_value = getattr(actual_part, field.name)
            expected_value = getattr(expected_part, field.name)
            label = f"{part.name}.{field.name}"
            if isinstance(actual_value, np.ndarray):
                np.testing.assert_array_equal(actual_value, expected_value, label, strict=True)
            else:
                assert actual_value == expected_value, label
