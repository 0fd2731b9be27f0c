"""Fitting a surface to each output of a set of runs."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from first_py._data.labels import MISSING_CODE
from first_py._data.source import Source
from first_py._sobol.chaos_initialization import SearchFindings
from first_py._sobol.output_indices import select_representatives
from first_py._sobol.surrogate.dictionary import Dictionary, build_dictionary
from first_py._sobol.surrogate.inequality_fit import fit_boundary
from first_py._sobol.surrogate.marginals import Marginal, estimate_marginal
from first_py._sobol.surrogate.search import SurfaceSearch, compute_loo_error, select_fit
from first_py._sobol.surrogate.smooth_fit import build_smooth_surface
from first_py._sobol.surrogate.surface import SurfaceFit

# Time and memory are linear in the rows, and more would narrow no interval of a simulator.
MAX_RUN_COUNT = 16_384
# Each output holds its posterior draws, which take up to 0.3 MB.
MAX_OUTPUT_COUNT = 1000
# Up to so many outputs are searched for structures. Of more, so many get their own smooth fit.
MAX_SEARCHED_OUTPUT_COUNT = 8
_MAX_REPRESENTATIVE_COUNT = 24
# Each output whose leave-one-out error is above this is then searched. To bound the time, that is
# limited to the largest errors: the budget over the run count, within the bounds.
_MIN_SEARCHED_LOO_ERROR = 0.005
_SEARCH_ROW_BUDGET = 1 << 17
_HARD_OUTPUT_COUNT_BOUNDS = 16, 256


class Runs(NamedTuple):
    """A copy of the rows, in a random order.

    Attributes
    ----------
    values
        Shape (columns, rows): numbers in the user's units, or level codes, with NaN for missing.
    outputs
        Shape (outputs, rows), in the user's units.
    is_ordered, factor_of_column
        Shape (columns,).
    stated_marginals
        The stated distribution of each column, or None.
    """

    values: NDArray[np.float64]
    outputs: NDArray[np.float64]
    is_ordered: NDArray[np.bool_]
    factor_of_column: NDArray[np.intp]
    stated_marginals: Sequence[Marginal | None]


def read_values_or_codes(source: Source, column: int, rows: NDArray) -> NDArray[np.float64]:
    """Return the table's `column` in the input's `rows`, encoded as in `Runs.values`."""
    codes = source.inputs.codes.get(int(source.input_indices[column]))
    if codes is None:
        return source.get_numeric_values(column, rows)
    return np.where(codes[rows] == MISSING_CODE, np.nan, codes[rows])


class SurrogateTrainer:
    """Fits `runs` on first use, starting from `findings`, with draws from `seed`."""

    def __init__(self, runs: Runs, findings: SearchFindings, seed: int) -> None:
        self.runs, self._findings, self._seed = runs, findings, seed

    @cached_property
    def marginals(self) -> list[Marginal]:
        """The distribution of each column."""
        runs = self.runs
        columns = zip(runs.stated_marginals, runs.values, runs.is_ordered.tolist(), strict=True)
        return [stated or estimate_marginal(values, ordered) for stated, values, ordered in columns]

    @cached_property
    def positions(self) -> NDArray[np.float64]:
        """The position of each run in `marginals`, of shape (columns, rows)."""
        return np.array(
            list(map(Marginal.locate_values, self.marginals, self.runs.values, strict=True))
        )

    @property
    def dictionary(self) -> Dictionary:
        """The functions to which the surfaces refer."""
        return self._dictionary_and_search[0]

    @cached_property
    def fits(self) -> list[SurfaceFit]:
        """The fit of each output."""
        outputs, search = self.runs.outputs, self._dictionary_and_search[1]
        if len(outputs) <= MAX_SEARCHED_OUTPUT_COUNT:
            return [search.fit_surface(y, np.random.default_rng(self._seed)) for y in outputs]
        rng = np.random.default_rng(self._seed)
        representatives, nearest, _ = select_representatives(outputs, _MAX_REPRESENTATIVE_COUNT)
        templates = [search.fit_smooth(outputs[i], can_transform=True) for i in representatives]
        fits = []
        for y, index in zip(outputs, nearest.tolist(), strict=True):
            has_one_sign = y.min() > 0 or y.max() < 0
            smooth_fits = templates[index][: None if has_one_sign else 1]
            candidates = [build_smooth_surface(fit, y, rng) for fit in smooth_fits]
            fits.append(candidates[select_fit(candidates, y)])
        errors = np.array(list(map(compute_loo_error, fits, outputs, strict=True)))
        max_count = np.clip(_SEARCH_ROW_BUDGET // outputs.shape[1], *_HARD_OUTPUT_COUNT_BOUNDS)
        hardest = np.argsort(-errors, kind="stable")[:max_count]
        for index in hardest[errors[hardest] > _MIN_SEARCHED_LOO_ERROR].tolist():
            fits[index] = search.fit_surface(outputs[index], np.random.default_rng(self._seed))
        return fits

    def compute_training_error(self, output: int) -> float:
        """Return the variance of the residuals of `output`, as a fraction of its own."""
        y, surface = self.runs.outputs[output], self.fits[output].surface
        fitted = surface.evaluate(self.dictionary, self.positions)[0]
        variances = (
            np.mean((v / np.ptp(y)) ** 2) for v in (y - fitted, surface.compute_noise_std(fitted))
        )
        # The noise variance allows for overfitting, but not for rows across a jump's boundary.
        return min(float(max(variances) / np.var(y / np.ptp(y))), 1)

    def has_sharp_boundary(self, row_count: int) -> bool:
        """Return whether a smooth boundary separates the two values of y in the first rows."""
        y = self.runs.outputs[0, :row_count]
        if np.ptp(y) == 0:
            return False
        no_functions: list[list[NDArray]] = [[] for _ in self.marginals]
        _, systems = build_dictionary(self.marginals, self.positions[:, :row_count], no_functions)
        rng = np.random.default_rng(self._seed)
        return fit_boundary(systems["value"], y == y.max(), rng).is_sharp

    @cached_property
    def _dictionary_and_search(self) -> tuple[Dictionary, SurfaceSearch]:
        findings = self._findings
        dictionary, systems = build_dictionary(
            self.marginals, self.positions, findings.extra_functions
        )
        return dictionary, SurfaceSearch(systems, findings.terms)
