"""The search state and the result type of `stepwise` and `best_subsets`."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from first_py.linear.coding import Coding, build_coding
from first_py.linear.criteria import compute_criterion
from first_py.linear.frame import ModelFrame
from first_py.linear.model import LinearModel, fit_least_squares
from first_py.linear.qr import Factorisation, factorize_frame
from first_py.linear.table import Table, Tabular, format_row_counts, format_title

# Scores closer than this differ only by rounding error, and the earlier term is chosen.
TIE_TOLERANCE = 1e-7
# AICc divides by n - k - 1, where k = rank + 1.
_MIN_AICC_RESIDUAL_DF = 3


@dataclass(frozen=True, eq=False, repr=False)
class Selection(Tabular):
    """The result of `stepwise` or `best_subsets`.

    Attributes
    ----------
    model : LinearModel
        The selected model, on the rows of the search. Its tests and intervals ignore the
        selection, so they are too optimistic.
    path : Table
        One row for each step, or for the best subset of each size.
    """

    model: LinearModel
    path: Table

    @property
    def terms(self) -> list[str]:
        """The selected terms."""
        return self.model.terms

    @property
    def names(self) -> list[str]:
        """The names of the coefficients."""
        return self.model.names

    @property
    def coef(self) -> np.ndarray:
        """The coefficients, the intercept first."""
        return self.model.coef

    @property
    def rss(self) -> float:
        """The residual sum of squares."""
        return self.model.rss

    @property
    def n_dropped(self) -> int:
        """The number of rows dropped for a missing value in any term of the scope."""
        return self.model.n_dropped

    def predict(self, X: Any = None, **options: Any) -> np.ndarray:
        """Predict the response of `X` with `model`. See `LinearModel.predict` for `options`."""
        return self.model.predict(X, **options)

    def summary(self) -> Table:
        """Return `path`."""
        return self.path


class Candidates(NamedTuple):
    """Terms that could be added or dropped, with the RSS and rank of each resulting model."""

    terms: np.ndarray
    rss: np.ndarray
    rank: np.ndarray


class Submodel(NamedTuple):
    """A subset of the terms of `frame`, in a factorization `qr` that holds the columns of all.

    `terms` are indices into ``frame.formula.terms``.
    """

    frame: ModelFrame
    coding: Coding
    qr: Factorisation
    terms: tuple[int, ...] = ()

    def get_column_groups(self, terms: Iterable[int]) -> list[range]:
        """Return the column indices of each of `terms`."""
        return [self.coding.groups[term] for term in terms]

    def add_terms(self, terms: Sequence[int]) -> Submodel:
        """Return a copy with `terms` added."""
        qr = self.qr.add_columns(chain(*self.get_column_groups(terms)))
        return self._replace(qr=qr, terms=(*self.terms, *terms))

    def drop_term(self, term: int) -> Submodel:
        """Return a copy without `term`."""
        qr = self.qr.drop_columns(self.coding.groups[term])
        return self._replace(qr=qr, terms=tuple(other for other in self.terms if other != term))

    def evaluate_additions(self, scope: Iterable[int]) -> Candidates:
        """Evaluate adding each term of `scope` that is not in the model but whose margins are."""
        model_terms = set(self.terms)
        margins = self.frame.formula.margins
        terms = [term for term in scope if term not in model_terms and margins[term] <= model_terms]
        rss, rank = self.qr.evaluate_additions(self.get_column_groups(terms))
        return Candidates(np.array(terms, int), rss, rank)

    def evaluate_removals(self, forced_terms: Iterable[int] = ()) -> Candidates:
        """Evaluate dropping each term, except `forced_terms` and the margins of other terms."""
        margins = self.frame.formula.margins
        required_terms = set(forced_terms).union(*(margins[term] for term in self.terms))
        terms = [term for term in self.terms if term not in required_terms]
        rss, rank = self.qr.evaluate_removals(self.get_column_groups(terms))
        return Candidates(np.array(terms, int), rss, rank)

    def compute_scores(self, criterion: str, rss: Any, rank: Any) -> Any:
        """Return `criterion` for models of `frame` with `rss` and `rank`. Lower is better."""
        return compute_criterion(criterion, self.qr.clip_rss(rss), rank, self.frame.row_count)

    def check_residual_df(self, criterion: str) -> None:
        """Raise ValueError if there are too few residual degrees of freedom for `criterion`."""
        min_row_count = self.qr.rank + (_MIN_AICC_RESIDUAL_DF if criterion == "aicc" else 1)
        if self.frame.row_count < min_row_count:
            raise ValueError(
                f"The starting model has {self.qr.rank} coefficients, so criterion={criterion!r} "
                f"needs at least {min_row_count} rows, not {self.frame.row_count}. "
                "Search forward from fewer terms."
            )

    def build_selection(self, terms: Iterable[int], path: Table) -> Selection:
        """Fit the model that has `terms`, and return it with the search's `path`."""
        scope = self.frame.formula
        terms = sorted(terms, key=lambda term: len(scope.terms[term]))
        frame = replace(
            self.frame, formula=scope.replace_terms(scope.terms[term] for term in terms)
        )
        columns = [*range(scope.intercept), *chain(*self.get_column_groups(terms))]
        # The search's factorization can be reused, unless R codes these terms differently.
        null_qr = None
        if build_coding(frame).names == tuple(self.coding.names[column] for column in columns):
            null_qr = self.qr.restrict_to_columns(columns, scope.intercept)
        model = fit_least_squares(frame, null_qr)
        footer_lines = [
            format_title("Chosen", model.formula),
            format_row_counts(model.n, model.n_dropped),
        ]
        return Selection(model, replace(path, footer="\n".join(footer_lines)))


def build_null_model(frame: ModelFrame) -> Submodel:
    """Factorize the columns of all terms of `frame`, and return the submodel with no terms."""
    coding = build_coding(frame, for_search=True)
    return Submodel(frame, coding, factorize_frame(frame, coding))


def find_first_minimum(scores: np.ndarray) -> int:
    """Return the index of the first of `scores` that is within TIE_TOLERANCE of their minimum."""
    return int(np.argmax(scores <= scores.min() + TIE_TOLERANCE))
