"""Coding of terms as the columns of a model matrix, with R's contrasts and column names."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, cached_property, reduce
from itertools import accumulate, pairwise, product
from math import prod
from typing import Any, Literal, NamedTuple, get_args

import numpy as np

from first_py._data.labels import factorize_labels
from first_py.linear.columns import (
    NEW_LEVEL_CODE,
    Factor,
    Values,
    convert_booleans_to_numbers,
    open_table,
)
from first_py.linear.expressions import evaluate_variable
from first_py.linear.frame import ModelFrame
from first_py.linear.terms import Formula, Variable
from first_py.options import check_choice

NewLevels = Literal["raise", "average"]

MAX_R_FACTOR_SIZE = 20_000_000  # in entries, min(rows, columns) * columns: 160 MB
_BLOCK_SIZE = 100_000  # entries in a block of the model matrix, so that it fits the CPU cache
_MIN_BLOCK_ROWS_PER_COLUMN = 4  # Each block costs a QR update, which only a tall block amortizes.


class Piece(NamedTuple):
    """The coding of one variable within one term.

    Attributes
    ----------
    variable : Variable
    suffixes : list of str
        For each coded column, the text that follows the variable's label in its name.
    lookup : ndarray of shape (level_count + 2, len(suffixes)), or None
        A factor's contrast matrix, followed by the rows for NEW_LEVEL_CODE and MISSING_CODE.
        None for a numeric variable.
    """

    variable: Variable
    suffixes: list[str]
    lookup: np.ndarray | None


@dataclass(frozen=True, eq=False)
class Coding:
    """The specification of a model matrix. It holds no rows, and applies to new data too.

    Attributes
    ----------
    formula : Formula
    pieces : list of list of Piece
        For each term, the coding of each of its variables.
    levels : dict
        The levels of each factor in the training data.
    state, positions
        As in `ModelFrame`.
    """

    formula: Formula
    pieces: list[list[Piece]]
    levels: dict[Variable, tuple[Any, ...]]
    state: dict[str, Any]
    positions: tuple[str, ...]

    @cached_property
    def names(self) -> tuple[str, ...]:
        """The name of each column of the model matrix."""
        names = ["(Intercept)"] if self.formula.intercept else []
        for term_pieces in self.pieces:
            names_by_piece = [
                [piece.variable.label + suffix for suffix in piece.suffixes]
                for piece in term_pieces
            ]
            # In R the first variable varies fastest, and in `product` the last.
            combinations = product(*reversed(names_by_piece))
            names += [":".join(reversed(combination)) for combination in combinations]
        return tuple(names)

    @cached_property
    def groups(self) -> list[range]:
        """The column indices of each term."""
        widths = (prod(len(piece.suffixes) for piece in pieces) for pieces in self.pieces)
        offsets = accumulate(widths, initial=int(self.formula.intercept))
        return [range(start, stop) for start, stop in pairwise(offsets)]

    def iterate_blocks(
        self, values: dict[Variable, Values], row_count: int, y: np.ndarray | None = None
    ) -> Iterator[np.ndarray]:
        """Yield the model matrix of `values` in row blocks, with `y`, if any, as a last column."""
        width = len(self.names) + (y is not None)
        rows_per_block = max(_BLOCK_SIZE // max(width, 1), _MIN_BLOCK_ROWS_PER_COLUMN * width)
        # An empty table yields one empty block, so that callers can always concatenate.
        for start in range(0, max(row_count, 1), rows_per_block):
            rows = slice(start, start + rows_per_block)
            block = np.empty((min(rows_per_block, row_count - start), width), order="F")
            if self.formula.intercept:
                block[:, 0] = 1.0
            if y is not None:
                block[:, -1] = y[rows]
            for pieces, group in zip(self.pieces, self.groups, strict=True):
                coded = [
                    self._encode_piece(piece, values[piece.variable][rows]) for piece in pieces
                ]
                block[:, group.start : group.stop] = reduce(_multiply_column_pairs, coded)
            yield block

    def encode_new_data(self, X: Any, new_levels: NewLevels) -> Iterator[np.ndarray]:
        """Validate the table `X`, and return an iterator over row blocks of its model matrix."""
        check_choice("new_levels", new_levels, get_args(NewLevels))
        table = open_table(X, "X")
        names = table.names if table.has_names or not self.positions else self.positions
        if len(names) != len(table.names):
            raise ValueError(
                f"The fit had {len(names)} columns, but X has {len(table.names)}. "
                "Pass a table with one row for each prediction."
            )
        columns = dict(zip(names, table.columns, strict=True))
        values = {
            variable: self._read_new_values(variable, columns, new_levels)
            for variable in self.formula.variables
        }
        return self.iterate_blocks(values, table.row_count)

    def _read_new_values(
        self, variable: Variable, columns: dict[str, Any], new_levels: NewLevels
    ) -> Values:
        """Evaluate `variable` on `columns`, and convert it to the type that it had in the fit."""
        values = evaluate_variable(variable, columns, self.state)
        name = variable.label
        if variable not in self.levels:
            values = convert_booleans_to_numbers(values)
            if isinstance(values, Factor):
                raise TypeError(f"Column {name!r} was numeric in the fit. Convert it to numbers.")
            return values
        if not isinstance(values, Factor):  # numeric labels
            codes, levels = factorize_labels(values, name)
            values = Factor(codes, tuple(levels))
        unseen_codes = values.codes[values.remap_codes(self.levels[variable]) == NEW_LEVEL_CODE]
        if new_levels == "raise" and unseen_codes.size:
            raise ValueError(
                f"Column {name!r} has the level {values.levels[unseen_codes[0]]!r}, which is not "
                "in the training data. Drop those rows, or pass new_levels='average'."
            )
        return values

    def _encode_piece(self, piece: Piece, values: Any) -> np.ndarray:
        """Return the columns of `piece` for `values`, with shape (row_count, len(suffixes))."""
        if piece.lookup is None:
            return values.reshape(len(values), len(piece.suffixes))
        return piece.lookup[values.remap_codes(self.levels[piece.variable])]


def build_coding(frame: ModelFrame, *, for_search: bool = False) -> Coding:
    """Code the terms of `frame` as R does.

    With `for_search`, code them instead so that every submodel is a subset of the columns.
    """
    formula, values = frame.formula, frame.values
    level_counts: dict[Variable, dict[Any, int]] = {}
    full_widths: dict[Variable, int] = {}  # the number of columns without contrasts
    for variable in formula.variables:
        column = values[variable]
        if isinstance(column, Factor):
            level_counts[variable] = _count_levels(column)
            full_widths[variable] = len(level_counts[variable])
        else:
            full_widths[variable] = np.size(column[0])

    choose_contrasts = _choose_search_contrasts if for_search else _choose_r_contrasts
    # A factor with one level has no contrasts, and is coded as a constant column.
    contrast_flags = [
        {variable: variable in contrasted and full_widths[variable] > 1 for variable in term}
        for term, contrasted in zip(
            formula.terms, choose_contrasts(formula, set(level_counts)), strict=True
        )
    ]
    term_widths = [
        prod(full_widths[variable] - use_contrasts for variable, use_contrasts in flags.items())
        for flags in contrast_flags
    ]
    _check_model_size(frame, term_widths)

    @cache  # Terms share a variable's contrast matrix, which can be large.
    def build_piece(variable: Variable, use_contrasts: bool) -> Piece:
        column = values[variable]
        if isinstance(column, Factor):
            return _code_factor(variable, level_counts[variable], column.ordered, use_contrasts)
        return _code_numeric(variable, full_widths[variable])

    pieces = [
        [build_piece(variable, use_contrasts) for variable, use_contrasts in flags.items()]
        for flags in contrast_flags
    ]
    levels = {variable: tuple(counts) for variable, counts in level_counts.items()}
    return Coding(formula, pieces, levels, frame.state, frame.positions)


def _check_model_size(frame: ModelFrame, term_widths: list[int]) -> None:
    """Raise ValueError if terms with `term_widths` columns would exceed MAX_R_FACTOR_SIZE."""
    column_count = sum(term_widths)
    if min(frame.row_count, column_count) * column_count > MAX_R_FACTOR_SIZE:
        max_width = max(term_widths)
        widest_term = frame.formula.labels[term_widths.index(max_width)]
        raise ValueError(
            f"The model has {frame.row_count:,} rows and {column_count:,} columns, {max_width:,} "
            f"of them from {widest_term!r}. The limit on min(rows, columns) * columns is "
            f"{MAX_R_FACTOR_SIZE:,}. Remove terms or merge levels."
        )


def _choose_r_contrasts(formula: Formula, factors: set[Variable]) -> Iterator[set[Variable]]:
    """Yield, for each term of `formula`, the `factors` that R codes with contrasts.

    A factor gets contrasts if the term's other variables are a subset of an earlier term.
    """
    earlier_terms: set[frozenset[Variable]] = {frozenset()}
    spans_constant = formula.intercept
    for term in formula.terms:
        term_factors = [variable for variable in term if variable in factors]
        contrasted = set()
        for factor in term_factors:
            margin = frozenset(term) - {factor}
            # The hash lookup usually avoids the linear scan.
            if margin in earlier_terms or any(map(margin.issubset, earlier_terms)):
                contrasted.add(factor)
        if term_factors and not spans_constant:
            # Without an intercept, the first factor gets an indicator for every level.
            contrasted.discard(term_factors[0])
            spans_constant = True
        earlier_terms.add(frozenset(term))
        yield contrasted


def _choose_search_contrasts(formula: Formula, factors: set[Variable]) -> Iterator[set[Variable]]:
    """Yield, for each term of `formula`, the `factors` that can have contrasts in every submodel.

    A factor gets contrasts if the term's other variables are exactly a term, since marginality then
    keeps that term in the model.
    """
    terms = {frozenset(term) for term in formula.terms}
    if formula.intercept:
        terms.add(frozenset())
    for term in formula.terms:
        yield {
            factor for factor in term if factor in factors and frozenset(term) - {factor} in terms
        }


def _count_levels(factor: Factor) -> dict[Any, int]:
    """Count the rows at each level of `factor`. As in R, drop unused levels, except booleans."""
    counts = np.bincount(factor.codes, minlength=len(factor.levels)).tolist()
    keep_unused = factor.is_boolean
    return {
        level: count
        for level, count in zip(factor.levels, counts, strict=True)
        if count or keep_unused
    }


def _code_numeric(variable: Variable, width: int) -> Piece:
    """Code a numeric `variable` of `width` columns. As in R, several columns are numbered."""
    suffixes = [str(number) for number in range(1, width + 1)] if width > 1 else [""]
    return Piece(variable, suffixes, None)


def _code_factor(
    variable: Variable, level_counts: dict[Any, int], is_ordered: bool, use_contrasts: bool
) -> Piece:
    """Code `variable` with indicators or, if `use_contrasts`, treatment or polynomial contrasts."""
    if use_contrasts and is_ordered:
        suffixes, matrix = _build_polynomial_contrasts(len(level_counts))
    else:
        first_level = 1 if use_contrasts else 0
        suffixes = [_format_level(level) for level in level_counts][first_level:]
        matrix = np.eye(len(level_counts))[:, first_level:]
    new_level_row = np.average(matrix, axis=0, weights=list(level_counts.values()))
    missing_row = new_level_row * np.nan
    return Piece(variable, suffixes, np.vstack([matrix, new_level_row, missing_row]))


def _build_polynomial_contrasts(level_count: int) -> tuple[list[str], np.ndarray]:
    """Return the column suffixes and the matrix of R's contr.poly(`level_count`)."""
    max_degree = level_count - 1
    suffixes = [".L", ".Q", ".C", *(f"^{degree}" for degree in range(4, level_count))]
    vandermonde = np.polynomial.legendre.legvander(np.linspace(-1, 1, level_count), max_degree)
    q, r = np.linalg.qr(vandermonde)
    return suffixes[:max_degree], (q * np.copysign(1.0, np.diag(r)))[:, 1:]


def _format_level(level: Any) -> str:
    """Return `level` as R prints it: booleans in upper case, and floats to 15 digits."""
    if isinstance(level, bool):
        return str(level).upper()
    return f"{level:.15g}" if isinstance(level, float) else str(level)


def _multiply_column_pairs(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Multiply each column of `first` by each column of `second`, with `first` varying fastest."""
    width = first.shape[1] * second.shape[1]
    return (second[:, :, None] * first[:, None, :]).reshape(len(first), width)
