"""Completing a model's fit of its categories, before its variance is divided among factors.

The search keeps a level's indicator only if it is significant alone. The other levels would count
as noise, or as the effect of any factor that is correlated with them.
"""

from dataclasses import replace
from math import log

import numpy as np
from numpy.typing import NDArray

from first_py._inference.hypotheses import make_smoother_hypothesis
from first_py._inference.hypothesis_tests import run_smoother_test
from first_py._inference.selection_model import SelectionModel
from first_py._model.basis import RAW_VALUE
from first_py._model.hyperparameters import LEVEL_SMOOTHER_ALPHA, MIN_LEVEL_Z_SCORE
from first_py._model.panels import RowPartition
from first_py._model.regression import BasisRegression

# A combination of level means is new if the terms leave this fraction of their squared norms.
_MIN_NEW_FRACTION = 1e-5


def add_level_effects(model: SelectionModel) -> SelectionModel:
    """Return `model` with a smoother in each category whose levels differ in their residuals.

    Where the other terms have absorbed part of those differences, a term takes that back.
    """
    if not model.dataset.has_neighbors or model.is_exact:
        return model
    for column in model.categories:
        dataset = model.dataset
        if all(smoother.columns != (column,) for smoother in model.smoothers):
            log_p = run_smoother_test(model, make_smoother_hypothesis(model, [column]))
            if log_p > log(LEVEL_SMOOTHER_ALPHA):
                continue
            model = model.add_smoother(dataset.get_smoother([column]))
        values = _fit_level_means(model.regression, model.get_cells(column))
        if values is not None:
            # A category has no raw values, so this term takes their index. No predictor sees it.
            dataset = dataset.add_raw_values({(column, RAW_VALUE): values})
            regression = model.regression.replace_bins(dataset.bins)
            regression = regression.add_terms([((column, RAW_VALUE),)])
            model = replace(model, dataset=dataset, regression=regression)
    return model


def _fit_level_means(
    regression: BasisRegression, levels: RowPartition
) -> NDArray[np.float32] | None:
    """Return the combination of the terms' means by `levels` that best fits the residuals.

    Beside it, every term has its coefficient within levels (Mundlak, 1978). The result is in z
    scores, or None if it is not significant, which is Hausman's test.
    """
    norms = np.sqrt(regression.squared_norms)[:, None]
    loadings = levels.compute_loadings(*regression.design.get_storage())
    products = (loadings / norms) @ loadings.T
    gram = products / norms.T - products @ regression.inverse_gram @ products.T
    variances, axes = np.linalg.eigh(gram)
    is_new = variances > _MIN_NEW_FRACTION
    if not is_new.any():
        return None
    directions = (axes[:, is_new] / np.sqrt(variances[is_new])).T @ (loadings / norms)
    residual_loadings = levels.compute_loadings(
        regression.standardized_residuals.astype(np.float32)
    )
    scores = directions @ residual_loadings.T
    if np.vdot(scores, scores) < scores.size + MIN_LEVEL_Z_SCORE * np.sqrt(2 * scores.size):
        return None
    leading = np.linalg.svd(scores, full_matrices=False).U[:, 0]
    means = (leading @ directions / np.sqrt(levels.sizes))[levels.codes]
    return ((means - means.mean()) / means.std()).astype(np.float32)
