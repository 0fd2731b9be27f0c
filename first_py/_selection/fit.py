"""The outcome of the default search, which goals and the public functions build on."""

from typing import NamedTuple

from first_py._data import Table
from first_py._data.subsets import Subset, make_subset
from first_py._inference.selection_model import SelectionModel
from first_py._selection.link_search import remove_link


class CalibratedFit(NamedTuple):
    """The outcome of the default search.

    Attributes
    ----------
    table
        The largest sample that was loaded. `model` may be fitted to a part of it.
    model
        The fit in the selected factors.
    log_p_values
        The adjusted log p-value of each tested factor.
    required_row_count
        The number of independent rows that would detect every factor of `MIN_VARIANCE_FRACTION`.
    warning
        A message for the user, if the fit depends on a guess about the row order.
    tested_model
        The model that tests must use, if it has another response than `model`: one with the
        reduced noise of streamed rows, or the working response of a log link.
    min_explained_fraction
        What a logistic regression in the same factors explains, if that is far more than `model`.
    """

    table: Table
    model: SelectionModel
    log_p_values: dict[int, float]
    required_row_count: float
    warning: str | None = None
    tested_model: SelectionModel | None = None
    min_explained_fraction: float = 0.0

    def replace_model(self, model: SelectionModel, log_p_values: dict[int, float]) -> CalibratedFit:
        """Return the fit of a search that ended with `model` and `log_p_values`."""
        observed = remove_link(model.restore_noise())
        tested_model = None if observed is model else model
        return self._replace(
            model=observed,
            log_p_values=log_p_values,
            tested_model=tested_model,
            min_explained_fraction=0.0,
        )

    @property
    def compared_model(self) -> SelectionModel:
        """The model in which to compare factors with their equivalents.

        A stream is precise only in the terms that it pooled, so it would favor the factors.
        """
        tested = self.tested_model
        return self.model if tested is None or tested.dataset.reduction is not None else tested

    @property
    def selected(self) -> Subset:
        """The selected factors, in increasing order."""
        return make_subset(self.model.factors)
