"""The log of a search's steps, which becomes `Selection.steps`."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from first_py._parallel import report_stage
from first_py.results import Step

type Action = Literal["add", "stop", "remove", "keep"]


class CandidateScores(NamedTuple):
    """The candidates of a forward step, the variance fraction with each, and those dropped."""

    candidates: Sequence[int] = ()
    explained_fractions: Any = ()
    dropped: Sequence[int] = ()


NO_CANDIDATES = CandidateScores()


@dataclass
class SearchHistory:
    """Collects steps, with factor indices replaced by `names`.

    Attributes
    ----------
    verbose
        Whether each step is printed when it is recorded.
    reason_suffix
        Text to append to each reason, such as the size of the sample being searched.
    """

    names: tuple[str, ...]
    verbose: bool = False
    reason_suffix: str = ""
    steps: list[Step] = field(default_factory=list)

    def record_step(
        self,
        action: Action,
        factors: Sequence[int],
        reason: str,
        explained_fraction: float,
        scores: CandidateScores = NO_CANDIDATES,
        p_value: float | None = None,
    ) -> None:
        """Record `action` on `factors`, after which the selection has `explained_fraction`."""
        step = Step(
            action,
            self._get_names(factors),
            reason + self.reason_suffix,
            explained_fraction,
            self._get_names(scores.candidates),
            scores.explained_fractions,
            self._get_names(scores.dropped),
            p_value,
        )
        self.append_step(step)

    def append_step(self, step: Step) -> None:
        """Add `step` to the log."""
        self.steps.append(step)
        report_stage(None, f"step {len(self.steps)}{self.reason_suffix}")
        if self.verbose:
            print(step, flush=True)

    def _get_names(self, factors: Sequence[int]) -> tuple[str, ...]:
        return tuple([self.names[factor] for factor in factors])
