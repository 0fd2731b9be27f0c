"""What the runs of a study cannot show, in sentences for its result."""

from collections.abc import Iterator, Sequence
from itertools import combinations

import numpy as np
from numpy.typing import NDArray
from scipy.special import chdtrc

from first_py._data.columns import read_column
from first_py._inference.design import DesignDiagnostics
from first_py._plots import truncate_name
from first_py.results.display import format_names

STAR_DESIGN_NOTE = (
    "Each run changes one input from a base point, so the design cannot show interactions, and the "
    "totals leave them out."
)
# Aliasing is looked for in designs of at most so many rows and discrete columns.
_MAX_ALIASED_ROW_COUNT = 256
_MAX_ALIASED_COLUMNS = 32
# Dropped rows are compared with the others in at most so many columns and rows.
_MAX_TESTED_COLUMNS = 48
_MAX_TESTED_ROWS = 20_000
# An ordered column is cut into cells at these quantiles. A false positive only adds to a note.
_CELL_QUANTILES = 0.2, 0.5, 0.8
_DROPPED_ROW_ALPHA = 0.02


def list_design_limits(
    design: DesignDiagnostics, columns: Sequence[int], is_stated: bool, is_independent: bool
) -> tuple[str, ...]:
    """Return the notes on `design`, whose `columns` may affect y.

    `is_stated` says that the indices are those of stated distributions, and `is_independent` that
    the inputs are taken as independent.
    """
    notes = [STAR_DESIGN_NOTE] if design.is_star else []
    if is_independent:
        notes += _describe_aliasing(design, columns)
    return (*notes, *_describe_dropped_rows(design, columns, is_stated))


def _describe_aliasing(design: DesignDiagnostics, columns: Sequence[int]) -> Iterator[str]:
    """Yield a note if one of `columns` is determined by two others, as in an orthogonal array."""
    bins, row_count = design.dataset.bins, design.dataset.table.row_count
    level_counts = bins.occupied_bin_counts
    discrete = [column for column in columns if level_counts[column] ** 2 * 2 <= row_count]
    if row_count > _MAX_ALIASED_ROW_COUNT or len(discrete) > _MAX_ALIASED_COLUMNS:
        return
    codes = {c: np.unique(bins.binned_values[c], return_inverse=True)[1] for c in discrete}
    for first, second in combinations(discrete, 2):
        cells = codes[first] * level_counts[second] + codes[second]
        example_rows = np.zeros(cells.max() + 1, np.intp)
        example_rows[cells] = np.arange(row_count)
        for column in discrete:
            values = codes[column]
            if column not in (first, second) and np.array_equal(
                values[example_rows][cells], values
            ):
                names = [truncate_name(design.source.get_name(c)) for c in (column, first, second)]
                yield (
                    "The design aliases {} with the interaction of {} and {}. Such effects are "
                    "taken as main effects."
                ).format(*names)
                return


def _describe_dropped_rows(
    design: DesignDiagnostics, columns: Sequence[int], is_stated: bool
) -> Iterator[str]:
    """Yield a note if y is missing in some rows, which says whether that depends on X."""
    source = design.source
    if source.container.row_count == design.dataset.table.rows.source_row_count:
        return
    is_dropped = np.logical_or.reduce(
        [read_column(y, "y").is_missing() for y in source.target.columns]
    )
    if not is_dropped.any():
        return
    note = f"{is_dropped.sum():,} of {len(is_dropped):,} rows have no y, and were left out."
    rows = np.arange(0, len(is_dropped), -(-len(is_dropped) // _MAX_TESTED_ROWS))
    all_columns = range(min(len(source.input_indices), _MAX_TESTED_COLUMNS))
    tested = list(dict.fromkeys([*columns[:_MAX_TESTED_COLUMNS], *all_columns]))
    p_values = np.array(
        [_test_association(design, column, rows, is_dropped[rows]) for column in tested]
    )
    causes = [
        tested[index] for index in np.flatnonzero(p_values * len(tested) < _DROPPED_ROW_ALPHA)
    ]
    if causes:
        note += (
            f" That depended on {format_names([source.get_name(column) for column in causes])}, "
        )
        note += (
            "so the surrogate is extrapolated there."
            if is_stated
            else "so the indices are those of the remaining region. "
            "Pass distributions for all of it."
        )
    yield note


def _test_association(
    design: DesignDiagnostics, column: int, rows: NDArray, is_dropped: NDArray[np.bool_]
) -> float:
    """Return the p-value of a chi-square test that `is_dropped` is independent of `column`."""
    source = design.source
    cells = source.inputs.codes.get(int(source.input_indices[column]))
    if cells is None:
        values = source.get_numeric_values(column, rows)
        edges = np.nanquantile(values if np.isfinite(values).any() else 0, _CELL_QUANTILES)
        cells = np.where(np.isnan(values), -1, np.searchsorted(edges, values))
    else:
        cells = cells[rows]
    _, cells, counts = np.unique(cells, return_inverse=True, return_counts=True)
    rate = is_dropped.mean()
    deviations = np.bincount(cells, is_dropped) - rate * counts
    chi_square = np.sum(deviations**2 / counts) / (rate * (1 - rate) + 1e-300)
    return float(chdtrc(max(len(counts) - 1, 1), chi_square))
