"""One pass over a table, which sums the residuals of a fit by term and by bin.

A block of rows is binned, summed and discarded, so memory does not grow with the rows. Sums are
merged in the order of the batches, whichever thread or worker made them.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from operator import add
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from first_py._data.batches import Batch
from first_py._data.sampling import RowStream
from first_py._model.binning import BinnedColumns, Term
from first_py._model.design_matrix import DesignMatrix
from first_py._model.screening import sum_histograms
from first_py._parallel import check_cancelled
from first_py._streaming.encoder import BatchEncoder

# A block has about this many values of columns and terms, so that they stay in the cache, but
# enough rows to amortize the calls that it makes. Rows of 2**k values would share cache sets.
_BLOCK_SIZE, _MIN_BLOCK_LENGTH, _MAX_BLOCK_LENGTH = 1_000_000, 4400, 22_000


class PassSums(NamedTuple):
    """Sums over rows with weights w and residuals r. They are all 0 if there are no rows.

    Attributes
    ----------
    total_weight, total_square
        Σ w, and Σ (w r)² over all outputs.
    gram, gradient
        Σ w d e for each pair of terms, and Σ w d r of shape (terms, outputs).
    univariate, products
        The `Histograms` of the standardized w r.
    """

    row_count: int = 0
    total_weight: float = 0.0
    total_square: float = 0.0
    gram: NDArray[np.float64] | float = 0.0
    gradient: NDArray[np.float64] | float = 0.0
    univariate: NDArray[np.float32] | float = 0.0
    products: NDArray[np.float32] | float = 0.0


def merge_sums(parts: Sequence[PassSums]) -> PassSums:
    """Return the total of `parts`."""
    return reduce(lambda a, b: PassSums(*map(add, a, b, strict=True)), parts, PassSums())


@dataclass(frozen=True)
class ResidualPass:
    """The picklable map function of a pass.

    Attributes
    ----------
    bins
        The sample's columns, without rows. They center the basis functions.
    terms, coefficients
        The fit, with coefficients of shape (terms, outputs).
    standardization
        The matrix that gives the residuals unit variance, of shape (components, outputs).
    parents
        The terms whose products with each column are screened.
    """

    stream: RowStream
    encoder: BatchEncoder
    bins: BinnedColumns
    terms: Sequence[Term]
    coefficients: NDArray[np.float64]
    standardization: NDArray[np.float64]
    parents: Sequence[Term]

    def sum_batch(self, batch: Batch) -> PassSums:
        """Return the sums over the streamed rows of `batch`."""
        rows, weights = self.stream.select_rows(batch)
        length = _BLOCK_SIZE // (len(self.terms) + len(self.encoder.columns))
        length = min(max(length, _MIN_BLOCK_LENGTH), _MAX_BLOCK_LENGTH)
        total = PassSums()
        for start in range(0, len(batch) if isinstance(rows, slice) else len(rows), length):
            check_cancelled()
            block = slice(start, start + length)
            block_rows = block if isinstance(rows, slice) else rows[block]
            sums = self._sum_block(batch, block_rows, None if weights is None else weights[block])
            total = merge_sums([total, sums])
        return total

    def _sum_block(self, batch: Batch, rows: slice | NDArray, weights: NDArray | None) -> PassSums:
        bins = self.bins.replace_rows(self.encoder.encode_inputs(batch, rows))
        values = bins.evaluate_float32(self.terms)
        design = DesignMatrix.from_values(values)
        response = self.encoder.encode_response(batch, rows)
        residuals = design.subtract_from(response, self.coefficients)
        if weights is not None:
            residuals *= weights
        gradient = design.multiply_series(residuals)
        if weights is not None:
            values *= np.sqrt(weights, dtype=np.float32)
        signals = (self.standardization @ residuals).astype(np.float32)
        histograms = sum_histograms(bins, signals, self.parents)
        return PassSums(
            bins.row_count,
            bins.row_count if weights is None else float(weights.sum()),
            float(np.vdot(residuals, residuals)),
            (values @ values.T).astype(np.float64),
            gradient,
            *histograms,
        )
