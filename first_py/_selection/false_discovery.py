"""Selection at a false discovery rate, by the step-up rule of Benjamini and Hochberg (1995).

A p-value that is adjusted to compare with alpha is at most t for t null factors on average. So if
k factors each pass at a level of k times `fdr`, about that fraction of them is false.
"""

from dataclasses import replace
from math import log

from first_py._selection.calibrated import CalibratedSearch
from first_py._selection.config import SearchConfig

# Factors enter at the level of a selection that is this many times as large, plus this many. Weak
# factors hide each other, and the step-up rule needs to see them together.
_ENTRY_SIZE_RATIO, _ENTRY_SIZE_MARGIN = 1.5, 4


class FalseDiscoverySearch(CalibratedSearch):
    """A search that ends with the largest selection that passes at its own level."""

    def run_backward(self) -> None:
        """Add factors at a lenient level, and then remove them as the level falls with the size."""
        while True:
            self._set_level(_ENTRY_SIZE_RATIO * self._count_discoveries() + _ENTRY_SIZE_MARGIN)
            if not self._run_forward_pass():
                break
        self._step_up()
        super().run_backward()
        # That may have removed a factor, which lowers the level for the others.
        self._step_up()

    def _step_up(self) -> None:
        """Remove the weakest factors until all k that remain pass at the level of k."""
        previous_count = None
        while (count := self._count_discoveries()) != previous_count:
            self._set_level(count)
            self.eliminate_factors()
            previous_count = count

    def _count_discoveries(self) -> int:
        return self._config.count_discoveries(self.model.factors)

    def _set_level(self, discovery_count: float) -> None:
        self._config = replace(self._config, alpha=(self._config.fdr or 0) * discovery_count)
        self.criterion.set_alpha(self._config.alpha)


def adjust_log_p_values(
    log_p_values: dict[int, float], selected: tuple[int, ...], config: SearchConfig
) -> dict[int, float]:
    """Convert `log_p_values` that compare with alpha to compare with `config.fdr`, if set."""
    if config.fdr is None:
        return log_p_values
    log_count = log(config.count_discoveries(selected))
    return {factor: log_p - log_count for factor, log_p in log_p_values.items()}
