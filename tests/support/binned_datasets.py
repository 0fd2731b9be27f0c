"""Binned data sets and regressions, for tests of the default method's model and inference."""

from first_py._model.dataset import BinnedDataset
from first_py._model.regression import BasisRegression
from tests.support.tables import make_table


def make_binned_dataset(X, y, **options):
    """Encode `X` and `y` under `options`, and bin the columns. The rows are shuffled."""
    return BinnedDataset(make_table(X, y, **options))


def fit_regression(dataset, terms=(), target=None):
    """Fit an intercept and `terms` to `target` of shape (outputs, rows), by default `dataset`'s."""
    target = dataset.response if target is None else target
    return BasisRegression.fit_terms(dataset.bins, dataset.whitener, target, list(terms))
