"""Loading a call's data as an encoded table: all rows, or a sample of a large table."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from first_py._data.arguments import DataArguments
from first_py._data.outliers import SampleProvenance
from first_py._data.partitions import is_lazy, open_partitions
from first_py._data.preparation import PreparedData, prepare_table
from first_py._data.sample_sizes import MIN_SAMPLE_SIZE
from first_py._data.sampling import HashSampler, RowSample
from first_py._data.source import Source
from first_py._data.table import Table
from first_py.options import Options


def load_all_rows(X: Any, y: Any, options: Options, rng: np.random.Generator) -> PreparedData:
    """Encode every row of `X` and `y`, which must be in memory."""
    if is_lazy(X):
        raise TypeError("X is a lazy table, but this call needs every row. Collect it first.")
    return prepare_table(DataArguments.from_options(X, y, options), options, rng)


class SampleLoader:
    """Encodes only as many rows of `X` and `y` as a search requests.

    Attributes
    ----------
    sampler
        Draws the rows.
    source
        The original values of the last sample.
    sample
        The last sample, as it was drawn.
    """

    source: Source
    sample: RowSample

    def __init__(
        self,
        X: Any,
        y: Any,
        options: Options,
        rng: np.random.Generator,
        *,
        has_warned: bool = False,
    ) -> None:
        partitions = open_partitions(X, y, options)
        self.sampler = HashSampler(partitions, rng, draws_audit=options.method == "calibrated")
        self._options, self._rng = options, rng
        self._has_warned = has_warned

    def load_sample(self, unit_count: float = MIN_SAMPLE_SIZE) -> Table:
        """Return a table of at least about `unit_count` independent rows, if the data has them."""
        table = self.prepare_sample(self.sampler.draw_sample(unit_count))
        if 2 * table.row_count < unit_count and not self.sampler.has_units(np.inf):
            # The rows merged into a few sets of replicates, whose means need all rows.
            return self.load_sample(np.inf)
        return table

    def read_values(self, column: int, source_indices: NDArray[np.integer]) -> NDArray[np.float64]:
        """Return `Source.get_numeric_values` of the last sample."""
        return self.source.get_numeric_values(column, source_indices)

    def prepare_sample(self, sample: RowSample) -> Table:
        """Encode `sample`. The table's `source_row_count` counts all the rows it represents."""
        provenance = SampleProvenance(
            sample.row_indices, sample.inclusion_probabilities, sample.rate, self._has_warned
        )
        table, self.source = prepare_table(sample.arguments, self._options, self._rng, provenance)
        self.sample, self._has_warned = sample, True
        if sample.rate < 1:
            table = table.replace_row_structure(source_row_count=self.sampler.statistics.row_count)
        if sample.time_block_keys is not None:
            keys = sample.time_block_keys[table.rows.source_indices]
            table = table.replace_row_structure(time_block_keys=keys)
        return table
