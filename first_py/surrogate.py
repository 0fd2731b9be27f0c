"""`SurrogateModel`: predictions of a simulator, from the fit behind `sensitivity`."""

from collections.abc import Callable
from functools import cached_property
from typing import Any, override

import numpy as np
from numpy.typing import NDArray

from first_py._parallel import Executor
from first_py._simulator.contributions import explain_rows
from first_py._simulator.predictor import SurrogatePredictor
from first_py._simulator.suggestions import MAX_INPUT_COUNT, InputLayout, suggest_runs
from first_py.model import FittedModel
from first_py.options import check_count
from first_py.results import RowExplanation

# The choice of runs is quadratic in each batch of them, and this many take seconds.
_MAX_SUGGESTED_RUN_COUNT = 10_000


class SurrogateModel(FittedModel):
    """Polynomial chaos expansions of a simulator's outputs, with predictive errors.

    Get one from `Sensitivity.model`. It holds plain arrays, pickles, and keeps no runs. A value
    beyond an input's distribution is treated as the nearest end of it.

    Examples
    --------
    >>> from first_py import datasets, sensitivity
    >>> train, test = (datasets.ishigami(150, noise=0, random_state=seed) for seed in (0, 1))
    >>> model = sensitivity(train.X, train.y).model
    >>> model.loo_score > 0.99, model.score(test.X, test.y) > 0.99
    (True, True)
    """

    _predictor: Any

    def __init__(self, predictor: SurrogatePredictor) -> None:
        self._predictor = predictor

    @property
    def loo_score(self) -> float:
        """The leave-one-out R², averaged over outputs. The terms and priors stay as fitted."""
        return float(self._predictor.loo_scores.mean())

    @property
    def structures(self) -> tuple[str, ...]:
        """The form of each varying output, such as "smooth", "hinge" or "jump"."""
        return tuple(surface.structure.name for surface in self._predictor.surfaces)

    @override
    def predict_proba(self, X: Any) -> NDArray[np.float64]:
        """Predict the probabilities that y is at most `threshold`, and above it.

        Parameters
        ----------
        X : array, sparse matrix or data frame
            As for `predict`.

        Returns
        -------
        ndarray of shape (rows, 2)
        """
        predictor = self._predictor
        if predictor.threshold is None:
            raise ValueError("predict_proba needs an event. Pass threshold to sensitivity.")
        above = predictor.predict_exceedance(predictor.schema.read_values(X), predictor.threshold)
        return np.column_stack([1 - above, above])

    @override
    def explain_rows(self, X: Any) -> RowExplanation:
        """Split each row's prediction into a base value and a contribution from each factor.

        The contributions are Shapley values against the distributions of the inputs, on the scale
        of the link. They are estimated from 256 permutations, and add up exactly.

        Parameters
        ----------
        X : array, sparse matrix or data frame
            As for `predict`.

        Returns
        -------
        RowExplanation
        """
        return explain_rows(self._predictor, X)

    @override
    def __repr__(self) -> str:
        return (
            f"<SurrogateModel of {len(self.feature_names):,} inputs, fitted to {self.n_rows:,} "
            f"runs, leave-one-out R² {self.loo_score:.4f}>"
        )

    @override
    def __setstate__(self, state: dict[str, Any]) -> None:
        self._predictor = SurrogatePredictor.from_state(state)


class DeferredStudy:
    """What a `Sensitivity` computes on first use: its model, next runs and convergence.

    Until it is pickled it holds a copy of the rows. Pickling fits the model, and drops those.
    `compute_convergence` returns run counts, total indices and their standard errors.
    """

    def __init__(
        self,
        fit_model: Callable[[], FittedModel],
        layout: InputLayout | None,
        compute_convergence: Callable[[], tuple[NDArray, NDArray, NDArray]],
        seed: int,
    ) -> None:
        self._fit_model, self._layout, self._seed = fit_model, layout, seed
        self._compute_convergence: Callable[[], tuple[NDArray, ...]] | None = compute_convergence

    @cached_property
    def model(self) -> FittedModel:
        """The surrogate, or the model of `first` where none suits the data."""
        with Executor(n_jobs=1, progress=False):
            return self._fit_model()

    @cached_property
    def convergence(self) -> tuple[NDArray, ...]:
        """The result of `compute_convergence`."""
        if self._compute_convergence is None:
            raise ValueError(
                "A pickled Sensitivity has no runs to refit. Call plot_convergence before "
                "pickling, or call sensitivity again."
            )
        return self._compute_convergence()

    def suggest_runs(self, run_count: int) -> Any:
        """Return the inputs of `run_count` further runs."""
        check_count("run_count", run_count, 1)
        if run_count > _MAX_SUGGESTED_RUN_COUNT:
            raise ValueError(
                f"run_count is {run_count:,}, and the limit is {_MAX_SUGGESTED_RUN_COUNT:,}."
            )
        if self._layout is None or not isinstance(self.model, SurrogateModel):
            raise ValueError(
                f"suggest_runs needs a y of numbers, up to {MAX_INPUT_COUNT:,} independent inputs, "
                "and rows without groups, time or weights. Pass distributions to state that the "
                "inputs are independent."
            )
        predictor = self.model._predictor
        # The row count makes each round of a sequential design draw other candidates.
        rng = np.random.default_rng([self._seed, predictor.row_count])
        with Executor(n_jobs=1, progress=False):
            return suggest_runs(predictor, self._layout, int(run_count), rng)

    def __getstate__(self) -> dict[str, Any]:
        state = {"model": self.model, "_seed": self._seed, "_compute_convergence": None}
        if "convergence" in vars(self):
            state["convergence"] = self.convergence
        return state | {"_layout": self._layout and self._layout._asdict()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _layout=state["_layout"] and InputLayout(**state["_layout"]))
