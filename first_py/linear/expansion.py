"""Expansion of a formula's operators (+ - * : / ^) into a list of terms.

formulaic has its own expansion, but it checks no size limit first, and it takes m^k steps to raise
m terms to the power k.
"""

from collections.abc import Iterable
from functools import partial
from itertools import chain, combinations, product
from math import comb
from typing import Any

from first_py._extras import import_extra

MAX_TERM_COUNT = 100_000  # for the result of one operator, before duplicates are merged

# The sorted indices of a term's variables. The intercept is the empty tuple.
type IndexedTerm = tuple[int, ...]
# A dict is used as an ordered set.
type TermSet = dict[IndexedTerm, None]


def expand_terms(right_side: str, dot_variables: list[str]) -> tuple[list[str], TermSet]:
    """Return the variables of `right_side`, in order of appearance, and its terms.

    A dot in `right_side` expands to the sum of `dot_variables`.
    """
    parser = import_extra("formulaic.parser", "formula").DefaultFormulaParser()
    index_of_variable: dict[str, int] = {}
    terms = _expand_node(parser.get_ast(right_side), dot_variables, index_of_variable)
    return list(index_of_variable), terms


def _expand_node(node: Any, dot_variables: list[str], index_of_variable: dict[str, int]) -> TermSet:
    """Expand the syntax tree at `node`, and add its new variables to `index_of_variable`."""
    expand_child = partial(
        _expand_node, dot_variables=dot_variables, index_of_variable=index_of_variable
    )
    # A sum of m terms is a tree of depth m, so left children are visited in a loop. Recursion
    # would exceed Python's limit.
    operations = []
    while len(operands := getattr(node, "args", [])) == 2:
        operations.append((node.operator.symbol, operands[1]))
        node = operands[0]
    terms: TermSet
    if operands:  # unary + or -
        terms = expand_child(operands[0]) if node.operator.symbol == "+" else {}
    elif getattr(node, "token", None) == "1":
        terms = {(): None}
    else:
        variables = [node.token] if hasattr(node, "token") else dot_variables
        for variable in variables:
            index_of_variable.setdefault(variable, len(index_of_variable))
        terms = {(index_of_variable[variable],): None for variable in variables}
    for symbol, right_operand in reversed(operations):
        if symbol == "**":
            terms = _expand_power(terms, right_operand)
        else:
            terms = _apply_operator(symbol, terms, expand_child(right_operand))
    return terms


def _apply_operator(symbol: str, left_terms: TermSet, right_terms: TermSet) -> TermSet:
    """Combine `left_terms` and `right_terms` with the binary operator `symbol`."""
    if symbol == "+":
        return left_terms | right_terms
    if symbol == "-":
        return {term: None for term in left_terms if term not in right_terms}
    if symbol == "/":
        return left_terms | _apply_operator(":", _build_interactions([left_terms]), right_terms)
    if symbol not in ("*", ":"):
        raise SyntaxError(f"{symbol!r} is not supported outside I()")
    margins = left_terms | right_terms if symbol == "*" else {}
    _check_term_count(len(margins) + len(left_terms) * len(right_terms))
    return margins | _build_interactions(product(left_terms, right_terms))


def _expand_power(terms: TermSet, exponent_node: Any) -> TermSet:
    """Return the interactions of up to k of `terms`, where k is the value of `exponent_node`."""
    digits = getattr(exponent_node, "token", "")
    if not digits.isdecimal() or not int(digits):
        raise SyntaxError("the power after ^ must be a positive integer")
    max_size = min(int(digits), len(terms))
    sizes = range(1, max_size + 1)
    term_count = 0
    for size in sizes:
        term_count += comb(len(terms), size)
        _check_term_count(term_count)
    subsets = chain.from_iterable(combinations(range(len(terms)), size) for size in sizes)
    # Repeated multiplication would list k-tuples in lexicographic order. The first tuple that
    # gives a subset is the subset itself, padded with its smallest element.
    sorted_subsets = sorted(
        subsets, key=lambda subset: subset[:1] * (max_size - len(subset)) + subset
    )
    base_terms = list(terms)
    return _build_interactions([base_terms[index] for index in subset] for subset in sorted_subsets)


def _build_interactions(term_groups: Iterable[Iterable[IndexedTerm]]) -> TermSet:
    """Return one term for each of `term_groups`: the union of the group's variables."""
    return {tuple(sorted(set().union(*group))): None for group in term_groups}


def _check_term_count(term_count: int) -> None:
    """Raise ValueError if `term_count` exceeds MAX_TERM_COUNT."""
    if term_count > MAX_TERM_COUNT:
        raise ValueError(
            f"The formula expands to more than the limit of {MAX_TERM_COUNT:,} terms. "
            "Cross fewer variables, or lower the power."
        )
