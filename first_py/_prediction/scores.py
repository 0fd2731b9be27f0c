"""Scores of predictions, beside those of a model with no factors."""

import numpy as np
from numpy.typing import NDArray

from first_py._prediction.target import TrainingTarget
from first_py.results import HeldOutScores


def compute_scores(
    predictions: NDArray,
    rows: NDArray[np.integer],
    target: TrainingTarget,
    weights: NDArray,
    row_count: int,
) -> HeldOutScores | None:
    """Score `predictions`, of shape (outputs, rows), for `rows` of `target` and of `weights`.

    Those represent `row_count` input rows. The baseline predicts the mean of all rows.
    The result is None if y is constant in `rows`.
    """
    truth, means = target.values[:, rows], np.average(target.values, 1, weights, keepdims=True)
    if not (is_varying := np.ptp(truth, axis=1) > 0).any():
        return None
    weights = weights[rows] / weights[rows].sum()
    has_classes = target.classes is not None
    scales = np.ones(len(truth)) if has_classes else np.abs(truth).max(axis=1) + 1e-300
    errors, variances = (
        ((truth - estimates) / scales[:, None]) ** 2 @ weights
        + (target.replicate_stds / scales) ** 2
        for estimates in (predictions, means)
    )
    if not has_classes:
        r_squared = float(1 - np.mean(errors[is_varying] / variances[is_varying]))
        if len(truth) > 1:
            return HeldOutScores(row_count, r_squared)
        error, baseline_error = scales * np.sqrt([errors[0], variances[0]])
        return HeldOutScores(row_count, r_squared, float(error), float(baseline_error))
    r_squared, auc = float(1 - errors.sum() / variances.sum()), None
    if len(truth) == 1:
        auc = _compute_auc(predictions[0], truth[0], weights)
        truth, predictions, means = (np.vstack([1 - p, p]) for p in (truth, predictions, means))
    accuracy = truth[predictions.argmax(axis=0), np.arange(len(rows))] @ weights
    baseline_accuracy = truth[means.argmax()] @ weights
    return HeldOutScores(
        row_count, r_squared, float(1 - accuracy), float(1 - baseline_accuracy), auc
    )


def _compute_auc(predictions: NDArray, truth: NDArray, weights: NDArray) -> float:
    """Return the weighted area under the ROC curve. `truth` may hold fractions of merged rows."""
    ranks = np.unique(predictions, return_inverse=True)[1]
    positives, negatives = (np.bincount(ranks, weights * part) for part in (truth, 1 - truth))
    concordant = positives @ (np.cumsum(negatives) - negatives / 2)
    return float(concordant / (positives.sum() * negatives.sum()))
