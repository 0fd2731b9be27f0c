"""The normal equations of a least-squares fit, and their updates when terms enter or leave."""

from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from first_py._model.design_matrix import DesignMatrix


class NormalEquations(NamedTuple):
    """B B', its inverse, and B y' of shape (terms, outputs), for a design matrix B."""

    gram: NDArray[np.float64]
    inverse_gram: NDArray[np.float64]
    cross_products: NDArray[np.float64]

    def solve(self, right_sides: NDArray) -> NDArray[np.float64]:
        """Solve for `right_sides`, with one step of iterative refinement."""
        estimate = self.inverse_gram @ right_sides
        return estimate + self.inverse_gram @ (right_sides - self.gram @ estimate)

    def select_terms(self, kept: NDArray, dropped: NDArray) -> Self:
        """Return the equations of the terms at the indices `kept`. `dropped` are all the others."""
        gram = take_submatrix(self.gram, kept)
        if len(dropped) >= len(kept):
            inverse = np.linalg.inv(gram)
        else:  # The Schur complement in the inverse is cheaper than a new inversion.
            border = self.inverse_gram.take(dropped, 0).take(kept, 1)
            corner_inverse = np.linalg.inv(take_submatrix(self.inverse_gram, dropped))
            inverse = take_submatrix(self.inverse_gram, kept) - border.T @ corner_inverse @ border
        return type(self)(gram, inverse, self.cross_products[kept])

    def extend_terms(
        self, design: DesignMatrix, values: NDArray, response: NDArray
    ) -> tuple[NDArray, NDArray]:
        """Return the Gram matrix and cross products of `design` followed by the terms `values`."""
        candidates, old_count = DesignMatrix.from_values(values), len(self.gram)
        gram = np.empty((old_count + len(values),) * 2)
        gram[:old_count, :old_count] = self.gram
        gram[:old_count, old_count:] = border = design.multiply_terms(values)
        gram[old_count:, :old_count] = border.T
        gram[old_count:, old_count:] = candidates.compute_gram()
        return gram, np.concatenate([self.cross_products, candidates.multiply_series(response)])


def take_submatrix(matrix: NDArray, indices: NDArray) -> NDArray[np.float64]:
    """Return the rows and columns of `matrix` at `indices`."""
    return matrix.take(indices, 0).take(indices, 1)
