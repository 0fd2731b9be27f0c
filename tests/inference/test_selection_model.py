"""`SelectionModel`: its cache of projections."""

import numpy as np

from first_py._inference.projections import compute_projection_loss, drop_factor
from first_py._inference.selection_model import ModelSpecification, SelectionModel
from tests.support.binned_datasets import make_binned_dataset


def test_projection_loss_does_not_depend_on_earlier_calls():
    rng = np.random.default_rng(0)
    X = rng.random((1500, 1)) + 0.5 * rng.random((1500, 3))
    dataset = make_binned_dataset(X, np.sin(4 * X).sum(axis=1) + 0.1 * rng.normal(size=1500))
    model = SelectionModel.from_specification(dataset, ModelSpecification((0, 1, 2)))
    expected = compute_projection_loss(model, (1, 2)).values
    for _ in range(2):
        drop_factor(model, 0)
        np.testing.assert_array_equal(compute_projection_loss(model, (1, 2)).values, expected)
