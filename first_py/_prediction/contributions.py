"""Each factor's contribution to a row's prediction, on the scale of the link.

A term is a product of at most three functions, so its interventional Shapley values need only the
training means of its partial products. Those values split each interaction evenly.
"""

from collections import Counter
from collections.abc import Collection, Sequence
from math import factorial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from first_py._data.containers import get_values_at
from first_py._data.inputs import open_inputs
from first_py._model.hyperparameters import MAX_INTERACTION_ORDER
from first_py._prediction.blocks import evaluate_terms
from first_py._prediction.link import apply_inverse_link, apply_link
from first_py._prediction.predictor import Predictor
from first_py._prediction.schema import InputSchema
from first_py.results import RowExplanation

# Row m has the bits of m: a subset of a term's functions. Its complement is row -1 - m.
_AXIS_BITS = 1 << np.arange(MAX_INTERACTION_ORDER)
AXIS_MASKS = (np.arange(1 << MAX_INTERACTION_ORDER)[:, None] & _AXIS_BITS) > 0
# The rows whose partial products are held at once, so that those of one factor stay in the cache.
_BLOCK_ROW_COUNT = 2048


def compute_term_moments(predictor: Predictor, values: NDArray, weights: NDArray) -> NDArray:
    """Return `Predictor.term_moments` on the rows of `values`, which have `weights`."""
    products, product_indices = _list_partial_products(predictor.terms)
    sums = np.zeros(len(products))
    for rows, product_values in predictor.evaluate_in_blocks(values, products):
        sums += product_values @ weights[rows].astype(np.float32)
    moments = sums[product_indices]
    return moments / moments[0, 0]  # The empty product sums the weights.


def compute_partial_dependence(
    predictor: Predictor, values: NDArray, columns: Collection[int]
) -> NDArray[np.float64]:
    """Return the linear predictor at `values` in `columns`, averaged over all other columns."""
    is_retained = np.isin(predictor.get_term_columns(), list(columns))
    moments = predictor.term_moments[np.arange(len(is_retained)), ~is_retained @ _AXIS_BITS]
    terms = np.where(is_retained, predictor.terms, -1)
    return predictor.sum_terms(values, terms, predictor.coefficients * moments[:, None])


def explain_rows(predictor: Predictor, X: Any) -> RowExplanation:
    """Return the contributions to the predictions of `predictor` for the rows of `X`."""
    values = predictor.schema.read_values(X)
    index_of_name = {name: i for i, name in enumerate(dict.fromkeys(predictor.factor_names))}
    factor_of_column = np.array([index_of_name[name] for name in predictor.factor_names], np.intp)
    base_values = predictor.term_moments[:, -1] @ predictor.coefficients
    contributions = _compute_shapley_values(predictor, values, factor_of_column)
    if len(contributions):
        _add_adjustments(predictor, values, factor_of_column, base_values, contributions)
    if predictor.link == "identity":
        base_values = predictor.offsets[:, 0] + predictor.scales[:, 0] * base_values
        contributions *= predictor.scales
    elif predictor.link == "log":
        base_values = base_values + np.log(predictor.scales[:, 0])
    if predictor.target_labels.sign < 0:  # The complement of a probability, or of its log-odds.
        base_values, contributions = (predictor.link == "identity") - base_values, -contributions
    outputs = 0 if len(base_values) == 1 else slice(None)
    return RowExplanation(
        values=contributions.transpose(2, 0, 1)[..., outputs],
        base_values=np.tile(base_values, (values.shape[1], 1))[:, outputs],
        feature_names=tuple(index_of_name),
        link=predictor.link.replace("softmax", "logit"),
        outputs=predictor.target_labels.output_names,
        target_name=predictor.target_labels.name,
        is_probability=predictor.classes is not None,
        feature_values=read_feature_values(predictor.schema, predictor.factor_names, X),
    )


def read_feature_values(
    schema: InputSchema, factor_names: Sequence[str], X: Any
) -> dict[str, NDArray]:
    """Return a copy of the original values in `X` of each factor that has one column."""
    container, column_counts = open_inputs(X), Counter(factor_names)
    positions, rows = schema.locate_columns(container), np.arange(container.row_count)
    return {
        name: get_values_at(container, position, rows)
        for name, position in zip(factor_names, positions, strict=True)
        if column_counts[name] == 1
    }


def _list_partial_products(terms: NDArray) -> tuple[NDArray[np.int64], NDArray[np.intp]]:
    """Return the distinct partial products of `terms`, and their indices as (terms, masks)."""
    products = np.sort(np.where(AXIS_MASKS, terms[:, None], -1)).reshape(-1, terms.shape[1])
    keys = np.ravel_multi_index(tuple(products.T + 1), (terms.max() + 2,) * terms.shape[1])
    _, first_indices, indices = np.unique(keys, return_index=True, return_inverse=True)
    return products[first_indices], indices.reshape(len(terms), -1)


def _compute_shapley_weights() -> NDArray[np.float64]:
    """Return the weight of each subset's value in each function's Shapley value: (axes, masks)."""
    order = MAX_INTERACTION_ORDER
    by_size = np.array([factorial(size) * factorial(order - 1 - size) for size in range(order)])
    other_counts = AXIS_MASKS.sum(axis=1) - AXIS_MASKS.T
    return np.where(AXIS_MASKS.T, 1, -1) * by_size[other_counts] / factorial(order)


def _compute_shapley_values(
    predictor: Predictor, values: NDArray, factor_of_column: NDArray[np.intp]
) -> NDArray[np.float64]:
    """Return the Shapley values of the terms' sum, of shape (factors, outputs, rows)."""
    products, product_indices = _list_partial_products(predictor.terms)
    term_factors = np.append(factor_of_column, -1)[predictor.get_term_columns()]
    shapley_weights, output_count = _compute_shapley_weights(), predictor.coefficients.shape[1]
    expansions = []
    for factor in range(factor_of_column.max(initial=-1) + 1):
        terms, axes = np.nonzero(term_factors == factor)
        used, positions = np.unique(product_indices[terms], return_inverse=True)
        weights = np.zeros((len(terms), len(used)))
        np.add.at(
            weights,
            (np.arange(len(terms))[:, None], positions),
            shapley_weights[axes] * predictor.term_moments[terms, ::-1],
        )
        expansions.append((products[used], predictor.coefficients[terms].T @ weights))
    contributions = np.empty((len(expansions), output_count, values.shape[1]))
    for start in range(0, values.shape[1], _BLOCK_ROW_COUNT):
        rows = slice(start, start + _BLOCK_ROW_COUNT)
        bins = predictor.mapper.transform(np.ascontiguousarray(values[:, rows]))
        for factor, (terms, coefficients) in enumerate(expansions):
            term_values = evaluate_terms(terms, predictor.tables, predictor.function_columns, bins)
            contributions[factor, :, rows] = coefficients @ term_values
    return contributions


def _add_adjustments(
    predictor: Predictor,
    values: NDArray,
    factor_of_column: NDArray[np.intp],
    base_values: NDArray,
    contributions: NDArray,
) -> None:
    """Add to `contributions` the changes that the smoothers and the bounds of y make to the link.

    A smoother's change is split evenly among its factors. That of the bounds is taken from the
    factors that push the prediction beyond them, in proportion.
    """
    link, total = predictor.link, base_values[:, None] + contributions.sum(axis=0)
    mean = apply_inverse_link(link, total)
    if link == "softmax":  # whose inverse ignores a constant, which the logarithm would remove
        total = apply_link(link, mean)
    for smoother in predictor.smoothers:
        smoothed = predictor.apply_smoother(smoother, values, mean)
        change = np.where(smoothed != mean, apply_link(link, smoothed) - total, 0)
        factors = np.unique(factor_of_column[smoother.columns])
        contributions[factors] += change / len(factors)
        mean, total = smoothed, total + change
    if link == "softmax":
        return
    bounds = np.array([predictor.lower_bounds, predictor.upper_bounds])
    bounded = np.clip(mean, *(bounds - predictor.offsets) / predictor.scales)
    if predictor.classes is not None and len(mean) > 1:
        bounded = (bounded + 1e-300) / (bounded + 1e-300).sum(axis=0)
    outputs, rows = np.nonzero(bounded != mean)
    change = apply_link(link, bounded[outputs, rows]) - total[outputs, rows]
    excess = np.maximum(-np.sign(change) * contributions[:, outputs, rows], 1e-300)
    contributions[:, outputs, rows] += change * (excess / excess.sum(axis=0))
