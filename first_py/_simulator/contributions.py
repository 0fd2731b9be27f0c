"""Shapley values of a surrogate's predictions, against the distributions of its inputs."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from first_py._data.blocks import split_into_blocks
from first_py._prediction.contributions import read_feature_values
from first_py._simulator.predictor import SurrogatePredictor
from first_py._sobol.surrogate.quadrature import PointSampler
from first_py.results import RowExplanation

# Each background point is moved to the row in one order of the factors, and in its reverse. That
# splits every pair's interaction evenly, and leaves an error of about 1% of a factor's effect.
_BACKGROUND_COUNT = 128


def explain_rows(predictor: SurrogatePredictor, X: Any) -> RowExplanation:
    """Return the contributions to the predictions of `predictor` for the rows of `X`."""
    positions = predictor.locate_values(predictor.schema.read_values(X))
    names = tuple(dict.fromkeys(predictor.factor_names))
    factor_of_column = np.array([names.index(name) for name in predictor.factor_names])
    rng = np.random.default_rng(0)
    points = PointSampler(predictor.marginals).draw_points(_BACKGROUND_COUNT, rng).positions
    background = np.tile(points, 2)
    ranks = rng.random((len(names), _BACKGROUND_COUNT)).argsort(axis=0)
    ranks = np.hstack([ranks, len(names) - 1 - ranks])
    # A constant output of a log link may not be positive, and is left on its own scale.
    is_logged = np.isin(range(len(predictor.constants)), predictor.output_indices)
    is_logged &= predictor.link == "log"

    def predict_on_link_scale(hybrids: NDArray) -> NDArray:
        predictions = predictor.predict_positions(hybrids.reshape(len(hybrids), -1))
        predictions[is_logged] = np.log(predictions[is_logged])
        return predictions.reshape(-1, *hybrids.shape[1:])

    base_values = predict_on_link_scale(background[:, None])
    values = np.zeros((len(base_values), positions.shape[1], len(names)))
    for rows in split_into_blocks(positions.shape[1], background.size * len(base_values)):
        previous = base_values
        for step in range(len(names)):
            is_moved = (ranks <= step)[factor_of_column, None]
            current = predict_on_link_scale(
                np.where(is_moved, positions[:, rows, None], background[:, None])
            )
            values[:, rows] += (current - previous) @ (ranks == step).T / ranks.shape[1]
            previous = current
    outputs = 0 if len(base_values) == 1 else slice(None)
    return RowExplanation(
        values=values.transpose(1, 2, 0)[..., outputs],
        base_values=np.tile(base_values.mean(axis=(1, 2)), (positions.shape[1], 1))[:, outputs],
        feature_names=names,
        link=predictor.link,
        outputs=predictor.output_names,
        target_name=predictor.target_name,
        is_probability=False,
        feature_values=read_feature_values(predictor.schema, predictor.factor_names, X),
    )
