"""The next runs of a simulator, in the layout of the user's X."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import NDArray
lazy from scipy.stats import qmc

from first_py._data.containers import get_values_at
from first_py._data.source import Source
from first_py._prediction.schema import ColumnSchema
from first_py._simulator.predictor import SurrogatePredictor
from first_py._sobol.surrogate.marginals import Marginal
from first_py._sobol.surrogate.sequential_design import select_next_positions
from first_py._sobol.surrogate.surface import DRAW_COUNT
from first_py._sobol.surrogate.trainer import MAX_SEARCHED_OUTPUT_COUNT

# A copy is kept of so many values of each column, and of at most so many columns.
_EXAMPLE_COUNT = 256
MAX_INPUT_COUNT = 1000


class InputLayout(NamedTuple):
    """The columns of X, and the values that each can take.

    Attributes
    ----------
    labels
        The label of each column in a frame, or its position.
    library
        The name of the frame's library; None for an array.
    stated_nodes
        For each column, equally likely values of its stated distribution, or None.
    examples
        For each column, some of its values, in an order that is unrelated to the other columns'.
    """

    labels: Sequence[Any]
    library: Any
    stated_nodes: Sequence[NDArray | None]
    examples: Sequence[NDArray]


def read_layout(
    source: Source, rows: NDArray, marginals: Sequence[Marginal | None] | None, seed: int
) -> InputLayout | None:
    """Return the layout of X, with examples from its `rows`; None if it has too many columns."""
    container, rng = source.container, np.random.default_rng(seed)
    positions = range(len(container.names))
    if len(positions) > MAX_INPUT_COUNT:
        return None
    quantiles = (np.arange(4 * _EXAMPLE_COUNT) + 0.5) / (4 * _EXAMPLE_COUNT)
    is_frame = isinstance(container.columns[0], nw.Series)
    # The numeric columns of a pandas frame are read as arrays.
    library = "pandas" if container.row_labels is not None else None
    return InputLayout(
        labels=list(map(container.get_label, positions)),
        library=library or (container.columns[0].implementation.value if is_frame else None),
        stated_nodes=[
            marginal and marginal.compute_values(marginal.invert_cdf(quantiles))
            for marginal in marginals or [None] * len(positions)
        ],
        examples=[
            np.array(get_values_at(container, position, rng.permutation(rows[:_EXAMPLE_COUNT])))
            for position in positions
        ],
    )


def suggest_runs(
    predictor: SurrogatePredictor, layout: InputLayout, run_count: int, rng: np.random.Generator
) -> Any:
    """Return `run_count` new rows of X. Columns that `predictor` lacks form a Latin hypercube."""
    step = -(-len(predictor.surfaces) // MAX_SEARCHED_OUTPUT_COUNT)
    surfaces, dictionary = predictor.surfaces[::step], predictor.dictionary

    def compute_variances(positions: NDArray) -> NDArray[np.float64]:
        variances = np.zeros(positions.shape[1])
        for surface in surfaces:
            draws = surface.evaluate(dictionary, positions, DRAW_COUNT)
            if predictor.threshold is not None:
                stds = draws[1:].std(axis=0) + surface.compute_noise_std(draws[0])
                # A run is informative where the event is in doubt, and a little way beyond.
                variances += stds**2 * np.exp(
                    -(((draws[0] - predictor.threshold) / (3 * stds + 1e-150)) ** 2)
                )
                continue
            draws = draws / (np.abs(draws[0]).max() + 1e-300)
            variances += draws[1:].var(axis=0) / (draws[0].var() + 1e-12)
        return variances

    column_count = len(predictor.marginals)
    importances = np.sum(
        [s.compute_column_variances(dictionary, column_count) for s in surfaces], 0
    )
    positions = select_next_positions(
        predictor.marginals,
        compute_variances,
        importances + 1e-12,
        predictor.row_count,
        run_count,
        rng,
    )

    quantiles = qmc.LatinHypercube(len(layout.labels), rng=rng).random(run_count).T
    columns = []
    for stated, examples, column_quantiles in zip(
        layout.stated_nodes, layout.examples, quantiles, strict=True
    ):
        choices = examples if stated is None else stated
        columns.append(choices[(column_quantiles * len(choices)).astype(np.intp)])
    for schema, marginal, row in zip(
        predictor.schema.columns, predictor.marginals, positions, strict=True
    ):
        values, examples = marginal.compute_values(row), layout.examples[schema.position]
        columns[schema.position] = _decode_values(values, schema, marginal, examples)
    if layout.library is None:
        return np.column_stack(columns)
    frame = nw.from_dict(
        dict(zip(map(str, layout.labels), columns, strict=True)), backend=layout.library
    )
    native = frame.to_native()
    return native.set_axis(layout.labels, axis=1) if layout.library == "pandas" else native


def _decode_values(
    values: NDArray, schema: ColumnSchema, marginal: Marginal, examples: NDArray
) -> NDArray:
    """Convert `values` of the surrogate's column to the type of its `examples`."""
    if schema.levels is not None:
        label_of_code = {code: label for label, code in schema.levels.items()}
        codes = np.array(list(label_of_code))
        nearest = codes[np.abs(np.nan_to_num(values)[:, None] - codes).argmin(axis=1)].tolist()
        labels = [
            None if np.isnan(v) else label_of_code[c] for v, c in zip(values, nearest, strict=True)
        ]
        return np.array(labels, object if None in labels else examples.dtype)
    values = values + schema.origin
    if not marginal.is_stated and examples.dtype.kind in "iuf":  # The simulator may end there.
        values = values.clip(np.fmin.reduce(examples), np.fmax.reduce(examples))
    if examples.dtype.kind in "mM":
        return np.rint(values * 1e6).astype(f"{examples.dtype.kind}8[us]")
    if examples.dtype.kind in "iub" and not (marginal.is_stated and marginal.is_continuous):
        return np.rint(values).astype(examples.dtype)
    return values
