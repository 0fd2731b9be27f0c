"""Standardizing y as the target columns of a table, and mapping those back to the outputs."""

from itertools import compress
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from first_py._data.spacing import compute_binary_scales
from first_py._data.target import RawTarget

# More outputs are assumed to be a curve or a field, which this many principal components describe.
# More classes are projected onto this many columns.
_MAX_TARGET_COLUMNS = 100
# The principal axes are estimated from this many rows.
_PCA_ROW_COUNT = 1024
# A component with at most this fraction of the outputs' variance is dropped.
_MIN_COMPONENT_VARIANCE = 1e-8
# Floors, relative to the largest value, for the divisors of the loadings.
_MIN_SINGULAR_VALUE = 1e-8
_MIN_OUTPUT_WEIGHT = 1e-100
# When classes are projected, this many of the most frequent keep a dedicated column.
_DEDICATED_CLASS_COUNT = 20
# Class indicators are stored as float32 if they exceed both of these counts.
_MAX_FLOAT64_CLASSES = 4
_MAX_FLOAT64_VALUES = 1 << 22
# The published method cannot project classes. This limits its indicators to 1 GB.
_MAX_INDICATOR_VALUES = 1 << 27


class OutputMapping(NamedTuple):
    """The user's outputs, or classes, as linear combinations of the target columns.

    Attributes
    ----------
    names, constant_names
        The names of the varying outputs, and of the dropped ones. If classes are projected,
        `names` has only the most frequent.
    loadings
        Shape (columns, outputs), giving each output in its own standard deviations. If each output
        has its own column, only the diagonal.
    means, standard_deviations
        Of each output in the user's units, or of the indicator of each class.
    """

    names: tuple[str, ...]
    constant_names: tuple[str, ...]
    loadings: NDArray[np.float64]
    means: NDArray[np.float64]
    standard_deviations: NDArray[np.float64]

    def map_to_outputs(self, values: NDArray) -> NDArray[np.float64]:
        """Map `values` from shape (..., columns) to (..., outputs)."""
        return values * self.loadings if self.loadings.ndim == 1 else values @ self.loadings


class StandardizedTarget(NamedTuple):
    """Centered target columns, whose variances and `truncated_variance` sum to 1.

    `outputs` maps them to the user's outputs. The other fields are as in `Target`.
    """

    values: NDArray[np.float64]
    variance: float
    outputs: OutputMapping
    truncated_variance: float = 0.0


def standardize_target(
    target: RawTarget,
    order: NDArray[np.int64],
    weights: NDArray[np.float64] | None = None,
    *,
    can_reduce: bool = False,
) -> StandardizedTarget:
    """Permute the rows of `target` by `order`, and scale its outputs to equal variances.

    `weights` have a mean of 1 and are already permuted. If `can_reduce`, very many classes are
    projected onto fewer columns.
    """
    if target.classes is not None:
        return _standardize_classes(target, target.classes[order], weights, can_reduce)
    numbers = target.numbers.take(order, axis=1)
    output_count, row_count = numbers.shape
    scales = compute_binary_scales(numbers.min(axis=1), numbers.max(axis=1))
    centered = numbers * scales[:, None]
    scaled_means = np.zeros((output_count, 1))
    for _ in range(2):  # With a large offset, the first mean has a significant rounding error.
        shifts = np.average(centered, 1, weights, keepdims=True)
        centered -= shifts
        scaled_means += shifts
    squares = np.square(centered) if weights is None else np.square(centered) * weights
    variances = squares.sum(axis=1) / (row_count - 1)
    centered /= np.sqrt(variances * output_count)[:, None]
    with np.errstate(over="ignore", under="ignore"):
        means = scaled_means[:, 0] / scales
        standard_deviations = np.sqrt(variances) / scales
        variance = float((variances / scales / scales).sum())
    loadings = np.full(output_count, np.sqrt(output_count))
    outputs = OutputMapping(
        target.names, target.constant_names, loadings, means, standard_deviations
    )
    return StandardizedTarget(np.ascontiguousarray(centered.T), variance, outputs)


def weight_outputs(
    target: StandardizedTarget, *, by_variance: bool, can_reduce: bool
) -> StandardizedTarget:
    """Weight the numeric outputs of `target` equally, or by their variances if `by_variance`.

    If `can_reduce`, very many outputs are replaced by their principal components. The axes come
    from the unweighted outputs, so that an output with a small variance is represented too.
    """
    values, outputs = target.values, target.outputs
    weights = np.ones(values.shape[1])
    if by_variance:
        relative_scales = outputs.standard_deviations / outputs.standard_deviations.max()
        weights = np.maximum(relative_scales, _MIN_OUTPUT_WEIGHT)
        weights /= np.sqrt(np.mean(weights**2))
    if not can_reduce or values.shape[1] <= _MAX_TARGET_COLUMNS:
        outputs = outputs._replace(loadings=outputs.loadings / weights)
        return target._replace(values=values * weights if by_variance else values, outputs=outputs)
    axes = _compute_principal_axes(values[:_PCA_ROW_COUNT])
    rotation, singular_values, _ = np.linalg.svd(axes * weights, full_matrices=False)
    singular_values = np.maximum(singular_values, _MIN_SINGULAR_VALUE * singular_values[0])
    components = values @ axes.T @ (rotation * singular_values)
    truncated_variance = max(1 - float(np.vdot(components, components)) / (len(values) - 1), 0)
    outputs = outputs._replace(loadings=(rotation / singular_values).T @ axes * outputs.loadings)
    return StandardizedTarget(components, target.variance, outputs, truncated_variance)


def _compute_principal_axes(values: NDArray[np.float64]) -> NDArray[np.float64]:
    """Return the leading principal axes of `values`, with shape (components, outputs)."""
    is_wide = values.shape[1] > len(values)
    variances, eigenvectors = np.linalg.eigh(values @ values.T if is_wide else values.T @ values)
    rank = np.count_nonzero(variances > _MIN_COMPONENT_VARIANCE * variances.sum())
    leading = eigenvectors[:, ::-1][:, : min(rank, _MAX_TARGET_COLUMNS)].T
    axes = leading @ values if is_wide else leading
    return axes / np.linalg.norm(axes, axis=1, keepdims=True)


def _standardize_classes(
    target: RawTarget,
    classes: NDArray[np.int32],
    weights: NDArray[np.float64] | None,
    can_reduce: bool,
) -> StandardizedTarget:
    """Return centered indicators of `classes`, which are those of `target` in the table's order.

    Two classes have one column and one output, the indicator of the second name.
    """
    row_count = len(classes)
    frequencies = np.bincount(classes, weights) / row_count
    class_count = len(frequencies)
    kept = slice(1, None) if class_count == 2 else slice(None)
    # With weights, a frequency can be so close to 1 that subtracting it from 1 would give 0.
    complements = 1 - frequencies if weights is None else (1 - np.eye(class_count)) @ frequencies
    variance = float((frequencies * complements)[kept].sum()) * row_count / (row_count - 1)

    named_codes = np.asarray(target.classes)[target.example_rows][kept]
    names = target.names[kept]
    embedding = np.eye(class_count)[:, kept]
    dedicated_classes = np.arange(class_count)[kept]
    if class_count > _MAX_TARGET_COLUMNS and can_reduce:
        embedding, dedicated_classes = _project_classes(frequencies)
        is_dedicated = np.isin(named_codes, dedicated_classes)
        named_codes = named_codes[is_dedicated]
        names = tuple(compress(names, is_dedicated))
    elif class_count > _MAX_TARGET_COLUMNS and class_count * row_count > _MAX_INDICATOR_VALUES:
        raise ValueError(
            f"The published method holds {class_count} classes for each of {row_count:,} rows, "
            f"which exceeds {_MAX_INDICATOR_VALUES:,} values. Merge classes, or pass "
            "method='calibrated'."
        )
    column_count = embedding.shape[1]
    centered = embedding - frequencies @ embedding
    embedded_variance = variance
    if len(dedicated_classes) < column_count:
        # A random projection preserves the variance only in expectation.
        mean_square = float(frequencies @ np.sum(centered**2, axis=1))
        embedded_variance = mean_square * row_count / (row_count - 1)
    scale = np.sqrt(embedded_variance)

    if class_count == 2:
        loadings = 2.0 * named_codes[None] - 1
    else:
        loadings = np.zeros((column_count, len(named_codes)))
        loadings[: len(dedicated_classes)] = dedicated_classes[:, None] == named_codes
    deviations = np.sqrt(frequencies * complements * row_count / (row_count - 1))[named_codes]
    outputs = OutputMapping(
        names, (), loadings * scale / deviations, frequencies[named_codes], deviations
    )
    is_large = class_count > _MAX_FLOAT64_CLASSES and row_count * column_count > _MAX_FLOAT64_VALUES
    dtype = np.float32 if can_reduce and is_large else float
    values = (centered / scale).astype(dtype).take(classes, 0)
    return StandardizedTarget(values, variance * target.class_gap * target.class_gap, outputs)


def _project_classes(
    frequencies: NDArray[np.float64],
) -> tuple[NDArray[np.float64], NDArray[np.intp]]:
    """Return an embedding of shape (classes, columns), and the classes of its leading columns.

    The classes with the highest `frequencies` have a dedicated column. The others are projected at
    random, which preserves every variance in expectation (Johnson and Lindenstrauss, 1984) and,
    unlike a projection that depends on X, keeps the tests valid.
    """
    by_frequency = np.argsort(-frequencies, kind="stable")
    dedicated, projected = np.split(by_frequency, [_DEDICATED_CLASS_COUNT])
    embedding = np.zeros((len(frequencies), _MAX_TARGET_COLUMNS))
    embedding[dedicated, np.arange(len(dedicated))] = 1
    shape = len(projected), _MAX_TARGET_COLUMNS - len(dedicated)
    axes = np.linalg.qr(np.random.default_rng(0).normal(size=shape))[0]
    embedding[projected, len(dedicated) :] = axes / np.linalg.norm(axes, axis=1, keepdims=True)
    return embedding, dedicated
