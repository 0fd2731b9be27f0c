"""Whether rows that share times are the records of many subjects, and which columns name those."""

import numpy as np
from numpy.typing import NDArray

from first_py._data.hashing import hash_rows
from first_py._data.row_structure import (
    compute_means_by_code,
    find_example_rows,
    has_repeated_codes,
)
from first_py._data.table import Table
from first_py._data.time_order import has_many_groups
from first_py._kernels.sorting import compute_dense_ranks

# Subjects' mean y differ if their variance exceeds that of noise by this ratio and this z score.
_MIN_VARIANCE_RATIO, _MIN_Z_SCORE = 1.5, 4
# Their variogram at lag 1 is at least this fraction of their variance. A daily cycle has less.
_MIN_ROUGHNESS = 0.3
# A column may name subjects if it has this many levels. Fewer are those of an attribute.
_MIN_NAME_COUNT = 20
# It differs within a series less than this fraction as often as between random rows. Guessed series
# are not exact.
_MAX_CHANGE_RATIO = 0.25


def find_subject_codes(table: Table) -> NDArray[np.int32] | None:
    """Return the code from 0 of each row's series in `table`, if those are many distinct subjects.

    The series of rows that only share a date are their positions within it. Adjacent positions are
    alike, whereas the levels of subjects are unrelated.
    """
    series = np.asarray(table.rows.times)[:, 1]
    if not has_many_groups(np.bincount(series)):
        return None
    # The rows are shuffled, so this numbers the subjects in a random order, as groups are.
    series = compute_dense_ranks(series)
    codes = compute_dense_ranks(find_example_rows(series))[series].astype(np.int32)
    y = table.target.values
    sizes = np.bincount(codes)
    if not has_repeated_codes(len(sizes), len(codes)):
        return None
    means = compute_means_by_code(y.T, codes)
    noise = np.sum((y.T - means[:, codes]) ** 2) / (len(codes) - len(sizes))
    # Series are adjacent if they first appear one after the other in the input.
    first_rows = np.full(len(sizes), table.rows.source_indices.max())
    np.minimum.at(first_rows, codes, table.rows.source_indices)
    order = np.argsort(first_rows, kind="stable")
    squared_steps, inverse_sizes = np.sum(np.diff(means[:, order]) ** 2, axis=0), 1 / sizes[order]
    variance = np.mean(squared_steps / (inverse_sizes[1:] + inverse_sizes[:-1]))
    threshold = max(_MIN_VARIANCE_RATIO, 1 + _MIN_Z_SCORE * (3 / len(sizes)) ** 0.5)
    is_rough = squared_steps.mean() / 2 > _MIN_ROUGHNESS * means.var(axis=1).sum()
    if variance <= threshold * noise:
        return None
    if is_rough or table.rows.lattice_kind:
        return codes
    # Subjects that enter in turn have levels that follow any trend, but labels are never positions.
    identifier_columns = list(find_identifier_columns(table, codes))
    return codes if table.features.level_counts[identifier_columns].any() else None


def find_identifier_columns(table: Table, subject_codes: NDArray[np.int32]) -> frozenset[int]:
    """Return the labels that are constant within subjects, if together they tell most apart.

    A number is a label if the rows of one time are stored in its order, as by an ID or an hour.
    """
    values, times = table.features.values, np.asarray(table.rows.times)[:, 0]
    (rows,) = np.nonzero(times == np.bincount(times).argmax())
    steps = np.diff(values[:, rows[np.argsort(table.rows.source_indices[rows], kind="stable")]])
    is_sorted = (steps > 0).all(axis=1) | (steps < 0).all(axis=1)
    label_counts = np.where(is_sorted, len(rows), table.features.level_counts)
    example_rows = find_example_rows(subject_codes)
    columns = []
    for column in np.flatnonzero(label_counts).tolist():
        labels = values[column, example_rows][subject_codes]
        # A rare flag is constant within most series by chance, so changes are compared with that.
        change_rates = [
            np.mean(labels != other) for other in (values[column], values[column, ::-1])
        ]
        if change_rates[0] < _MAX_CHANGE_RATIO * change_rates[1]:
            columns.append(column)
    if label_counts[columns].max(initial=0) < _MIN_NAME_COUNT:
        return frozenset()
    hashes = hash_rows(values[np.ix_(columns, example_rows)], np.arange(len(columns)))
    return frozenset(columns if len(np.unique(hashes)) > len(hashes) / 2 else ())
