"""Reading, validating, sampling and encoding the user's data as a `Table`.

`loading` is the entry point, and `preparation.prepare_table` runs these steps:

1. Reading, by `reader`. `containers` splits an array or a data frame into columns, and `columns`
   converts each to numbers or level codes. `inputs` does this for X, `target` for y, and
   `row_arguments` for the options that have one entry per row.
2. Encoding. `encoding` converts the columns of X to ranks, scaled numbers or level codes,
   `target_scaling` standardizes y, and `target_warnings` runs the checks of y.
3. Row structure. `duplicates` finds replicates, `time_order` detects a time order, `lattices` and
   `keyed_panels` a raster or a panel, and `ordering` makes the row order independent of the
   input order.
4. `features` wraps the columns, and `distance_weights` scales their contributions to a distance.

A large or lazy table is sampled first: `sampling` makes passes over the `batches` of its
`partitions`, which the same reader validates.

To support a new column type, convert it to a `ColumnKind` in `columns`, whose docstring lists the
steps. A new in-memory container belongs in `containers.open_container`, a new lazy table in
`lazy_tables`, and a new per-row option in `row_arguments`.
"""

from first_py._data.factors import group_columns_by_factor, resolve_indices
from first_py._data.table import Features, Table, take_rows

__all__ = ["Features", "Table", "group_columns_by_factor", "resolve_indices", "take_rows"]
