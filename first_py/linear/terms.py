"""The structure of a model: its response, its terms, and the marginality relation between them."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations
from typing import NamedTuple

# A name that a formula accepts without backticks. As in R, it may contain dots.
NAME_PATTERN = r"(?:[^\W\d]|\.(?!\d)(?=[\w.]))[\w.]*"
MAX_NAMES_IN_MESSAGE = 20  # keeps an error message short when a table has thousands of columns


class Variable(NamedTuple):
    """A data column named `label` or, if `code` is set, an expression such as log(x).

    `code` is Python source in which each column name is replaced by its alias.
    """

    label: str
    code: str = ""

    def __str__(self) -> str:
        """Return `label` in formula syntax, with backticks if it is not a valid name."""
        is_reserved = self.label in ("TRUE", "FALSE")
        if self.code or (re.fullmatch(NAME_PATTERN, self.label) and not is_reserved):
            return self.label
        return "`" + re.sub(r"([`\\])", r"\\\1", self.label) + "`"


# A main effect has one variable, and an interaction has several.
type Term = tuple[Variable, ...]


@dataclass(frozen=True)
class Formula:
    """A formula with its operators expanded. (X, y) input is converted to one without parsing."""

    response: Variable
    terms: tuple[Term, ...]
    intercept: bool = True

    def __str__(self) -> str:
        summands = self.quoted_labels if self.intercept else ["0", *self.quoted_labels]
        return f"{self.response} ~ {' + '.join(summands) or '1'}"

    @property
    def labels(self) -> list[str]:
        """The name of each term, as R reports it."""
        return [":".join(variable.label for variable in term) for term in self.terms]

    @property
    def quoted_labels(self) -> list[str]:
        """The name of each term in formula syntax, with backticks where needed."""
        return [":".join(map(str, term)) for term in self.terms]

    @property
    def variables(self) -> list[Variable]:
        """The distinct variables of `terms`, in order of appearance."""
        return list(dict.fromkeys(variable for term in self.terms for variable in term))

    @cached_property
    def margins(self) -> list[set[int]]:
        """For each term, the indices of the terms whose variables are a proper subset of its own.

        By the principle of marginality, a model that has a term must have its margins.
        """
        index_of_term = {frozenset(term): index for index, term in enumerate(self.terms)}
        degrees = {len(term) for term in self.terms}
        margins = []
        for term in self.terms:
            subsets = (
                frozenset(subset)
                for degree in degrees
                if degree < len(term)
                for subset in combinations(term, degree)
            )
            margins.append({index_of_term[subset] for subset in subsets if subset in index_of_term})
        return margins

    def replace_terms(self, terms: Iterable[Term]) -> Formula:
        """Return a copy with the distinct `terms`, stably sorted by degree."""
        distinct_terms: dict[frozenset[Variable], Term] = {}
        for term in terms:
            distinct_terms.setdefault(frozenset(term), term)
        return replace(self, terms=tuple(sorted(distinct_terms.values(), key=len)))

    def find_terms_with_margins(self, names: str | Iterable[str] | None) -> list[int]:
        """Return the sorted indices of the terms in `names` and their margins. b:a matches a:b."""
        if names is None:
            return []
        labels = self.labels
        index_of_label = {label: index for index, label in enumerate(labels)}
        index_of_variables = {
            frozenset(variable.label for variable in term): index
            for index, term in enumerate(self.terms)
        }
        indices: set[int] = set()
        for name in [names] if isinstance(names, str) else map(str, names):
            index = index_of_label.get(name, index_of_variables.get(frozenset(name.split(":"))))
            if index is None:
                raise ValueError(
                    f"{name!r} is not a term. Choose from {labels[:MAX_NAMES_IN_MESSAGE]}."
                )
            indices |= {index, *self.margins[index]}
        return sorted(indices)
