"""The hierarchical prior on the coefficients of a polynomial chaos expansion.

For a term in the columns j of a set u, whose univariate functions have degrees k,

    log variance = scale + order[|u|] + offset[u]
                   + Σⱼ (weight[j] − power[j] log k − rate[j] (k − 1) + offset[j, k]).

So a column with a large main effect is likely to interact, and the smoothness of main effects
carries over to interactions. Each hyperparameter has a normal hyperprior. A column's weight, power
and rate are each the sum of a global value and a deviation for that column.

The hyperparameter vector holds, in order: the global values; the columns' deviations in weight,
in power and in rate; the offset of each function; and, in a `TermPrior`, the offset of each set.

A log variance is a sum of *effects*: one for each function of the term, one for its order and one
for its set. Each effect is linear in the hyperparameters.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from first_py._kernels.chaos import (
    CsrArrays,
    add_newton_step,
    extend_beam,
    multiply_chain,
    multiply_transposed_chain,
)
from first_py._sobol.chaos_basis import MultiIndices, UnivariateBasis, hash_terms

# The indices of the global hyperparameters, and the mean and standard deviation of each hyperprior.
_SCALE, _WEIGHT, _POWER, _RATE, _SECOND_ORDER, _HIGHER_ORDER = range(6)
_GLOBAL_MEANS = 0.0, -2.5, 1.5, 0.7, -0.5, -1.0
_GLOBAL_STDS = 3.0, 2.0, 1.0, 0.5, 1.0, 1.0
_GLOBAL_COUNT = len(_GLOBAL_MEANS)
# The hyperparameters in the effect of order 1, of order 2 and of any higher order.
_ORDER_PARAMETERS = (_SCALE,), (_SCALE, _SECOND_ORDER), (_SCALE, _HIGHER_ORDER)
# The standard deviations of a column's deviations in weight, power and rate.
_COLUMN_STDS = 2.5, 1.0, 0.3
# The standard deviation of the offset of a function or of a set.
_OFFSET_STD = 0.7
# Keeps the variances finite and positive, however far a Newton step goes.
_LOG_VARIANCE_BOUNDS = -200, 3
# Each Newton step is solved only approximately, since the next posterior changes its curvature.
_CONJUGATE_GRADIENT_STEPS = 12


class HierarchicalPrior:
    """The prior of every term in `bases`.

    `column_variances` is an initial estimate of the variance fraction of each column.
    """

    def __init__(self, bases: Sequence[UnivariateBasis], column_variances: NDArray) -> None:
        # The functions of all columns are numbered consecutively.
        self._function_counts = np.array([len(basis.degrees) for basis in bases])
        self._function_starts = np.cumsum(self._function_counts) - self._function_counts
        self._fixed_offsets = np.concatenate([basis.log_variance_offsets for basis in bases])
        self._parameter_indices, self._multipliers = _build_function_design(bases)
        self._effect_design = _build_effect_design(self._parameter_indices, self._multipliers)

        column_count, function_count = len(bases), len(self._fixed_offsets)
        column_stds = np.repeat(_COLUMN_STDS, column_count)
        stds = np.concatenate([_GLOBAL_STDS, column_stds, np.full(function_count, _OFFSET_STD)])
        self._precisions = stds**-2
        self._means = np.append(_GLOBAL_MEANS, np.zeros(len(stds) - _GLOBAL_COUNT))

        log_variances = np.log(column_variances)
        self._parameters = self._means.copy()
        # The linear term accounts for about half of a column's effect.
        self._parameters[_WEIGHT] = log_variances.mean() - np.log(2)
        column_weights = slice(_GLOBAL_COUNT, _GLOBAL_COUNT + column_count)
        self._parameters[column_weights] = log_variances - log_variances.mean()
        self._set_offsets: dict[int, float] = {}

    def find_top_terms(self, count: int) -> MultiIndices:
        """Return about `count` terms of the largest prior variance, by beam search over columns."""
        contributions = self._parameters[self._parameter_indices] * self._multipliers
        function_scores = self._fixed_offsets + np.sum(contributions, axis=1)
        order_scores = np.append([0, 0], self._parameters[[_SECOND_ORDER, _HIGHER_ORDER]])
        max_column_scores = np.maximum.reduceat(function_scores, self._function_starts)

        # The beam starts with the constant term.
        term_scores, orders, heap = np.zeros(1), np.zeros(1, np.intp), np.empty(count)
        extensions = []
        for column in np.argsort(-max_column_scores, kind="stable").tolist():
            start, function_count = self._function_starts[column], self._function_counts[column]
            choice_scores = np.zeros(1 + function_count)
            choice_scores[1:] = function_scores[start : start + function_count]
            parents, choices = buffer = np.empty((2, 2 * count), np.int32)
            size = extend_beam(
                term_scores, orders, choice_scores, order_scores, heap, parents, choices
            )
            parents, choices = buffer[:, :size]
            term_scores = term_scores.take(parents) + choice_scores.take(choices)
            orders = orders.take(parents) + (choices > 0)
            extensions.append((column, parents, choices))
        terms = np.zeros((len(orders) - 1, len(self._function_counts)), np.int16)
        ancestors = np.arange(1, len(orders))
        for column, parents, choices in reversed(extensions):
            terms[:, column], ancestors = choices.take(ancestors), parents.take(ancestors)
        return terms

    def build_term_prior(self, terms: MultiIndices) -> TermPrior:
        """Return the prior of `terms`, with a hyperparameter for each of their sets of columns."""
        term_indices, columns = np.nonzero(terms)
        functions = self._function_starts[columns] + terms[term_indices, columns] - 1
        set_keys, set_indices = np.unique(hash_terms(terms > 0), return_inverse=True)
        orders = np.bincount(term_indices)
        function_count, set_count = len(self._fixed_offsets), len(set_keys)

        # The effects are numbered: functions, then orders, and then sets.
        term_starts = np.concatenate([[0], np.cumsum(orders + 2)])
        effects = np.empty(term_starts[-1], np.intp)
        effects[np.arange(len(functions)) + 2 * term_indices] = functions
        order_count = len(_ORDER_PARAMETERS)
        effects[term_starts[1:] - 2] = function_count + np.minimum(orders, order_count) - 1
        effects[term_starts[1:] - 1] = function_count + order_count + set_indices

        starts, indices, multipliers = self._effect_design
        set_offsets = [self._set_offsets.get(key, 0.0) for key in set_keys.tolist()]
        return TermPrior(
            set_keys=set_keys,
            term_design=(term_starts, effects, np.ones(len(effects))),
            effect_design=(
                np.concatenate([starts, starts[-1] + 1 + np.arange(set_count)]),
                np.concatenate([indices, len(self._parameters) + np.arange(set_count)]),
                np.concatenate([multipliers, np.ones(set_count)]),
            ),
            fixed_offsets=np.bincount(term_indices, self._fixed_offsets[functions]),
            parameters=np.concatenate([self._parameters, set_offsets]),
            means=np.concatenate([self._means, np.zeros(set_count)]),
            precisions=np.concatenate([self._precisions, np.full(set_count, _OFFSET_STD**-2)]),
        )

    def copy_parameters(self, term_prior: TermPrior) -> None:
        """Replace the hyperparameters by those that `term_prior` has learned."""
        self._parameters, set_offsets = np.split(term_prior.parameters, [len(self._parameters)])
        set_keys = term_prior.set_keys.tolist()
        self._set_offsets.update(zip(set_keys, set_offsets.tolist(), strict=True))


def _build_function_design(bases: Sequence[UnivariateBasis]) -> tuple[NDArray, NDArray]:
    """Return the hyperparameter indices and multipliers in each function's log variance.

    Both have shape (functions, 7): the global weight, power and rate, the column's deviations from
    them, and the function's offset.
    """
    degrees = np.concatenate([basis.degrees for basis in bases])
    column_count, function_count = len(bases), len(degrees)
    columns = np.repeat(np.arange(column_count), [len(basis.degrees) for basis in bases])
    global_indices = [np.full(function_count, index) for index in (_WEIGHT, _POWER, _RATE)]
    column_indices = [_GLOBAL_COUNT + block * column_count + columns for block in range(3)]
    offset_indices = _GLOBAL_COUNT + 3 * column_count + np.arange(function_count)
    ones = np.ones(function_count)
    degree_multipliers = [ones, -np.log(degrees), 1 - degrees]
    return (
        np.vstack([*global_indices, *column_indices, offset_indices]).T,
        np.vstack([*degree_multipliers, *degree_multipliers, ones]).T,
    )


def _build_effect_design(parameter_indices: NDArray, multipliers: NDArray) -> CsrArrays:
    """Return the matrix from hyperparameters to the effects of functions, and then of orders."""
    is_nonzero, order_indices = multipliers != 0, np.concatenate(_ORDER_PARAMETERS)
    return (
        np.cumsum([0, *is_nonzero.sum(axis=1).tolist(), *map(len, _ORDER_PARAMETERS)]),
        np.append(parameter_indices[is_nonzero], order_indices),
        np.append(multipliers[is_nonzero], np.ones(len(order_indices))),
    )


@dataclass(eq=False)
class TermPrior:
    """The prior of a list of terms.

    Their log variances are ``fixed_offsets + term_design @ effect_design @ parameters``.

    Attributes
    ----------
    set_keys
        The hash keys of the sets of columns whose offsets are the last entries of `parameters`.
    term_design, effect_design, fixed_offsets
        Shapes (terms, effects), (effects, hyperparameters) and (terms,).
    parameters, means, precisions
        Shape (hyperparameters,). The current values, and their normal hyperprior.
    """

    set_keys: NDArray
    term_design: CsrArrays
    effect_design: CsrArrays
    fixed_offsets: NDArray
    parameters: NDArray
    means: NDArray
    precisions: NDArray

    def compute_variances(self) -> NDArray[np.float64]:
        """Return the prior variance of each term, for a response of unit variance."""
        effects, sums = np.empty(len(self.effect_design[0]) - 1), np.empty(len(self.fixed_offsets))
        multiply_chain(self.term_design, self.effect_design, self.parameters, effects, sums)
        return np.exp((self.fixed_offsets + sums).clip(*_LOG_VARIANCE_BOUNDS))

    def compute_penalty(self) -> float:
        """Return minus the log hyperprior density of `parameters`, relative to its mode."""
        return float(self.precisions @ (self.parameters - self.means) ** 2 / 2)

    def update_parameters(self, standardized_squares: NDArray, effective_dof: NDArray) -> None:
        """Take a Newton step on the marginal likelihood, with the curvature of MacKay's update.

        A term's prior variance is optimal where its `standardized_squares` equals its
        `effective_dof`. Both are defined in `RidgePosterior`, and summed over outputs.
        """
        designs = self.term_design, self.effect_design
        term_gradients = (standardized_squares - effective_dof) / 2
        curvatures = (standardized_squares + effective_dof) / 4
        gradient, diagonal, direction, hessian_product = np.zeros((4, len(self.parameters)))
        effects = np.zeros(len(self.effect_design[0]) - 1)
        multiply_transposed_chain(*designs, term_gradients, False, effects, gradient)
        multiply_transposed_chain(*designs, curvatures, True, effects, diagonal)
        add_newton_step(
            *designs,
            curvatures,
            self.precisions,
            diagonal + self.precisions,
            gradient - self.precisions * (self.parameters - self.means),
            _CONJUGATE_GRADIENT_STEPS,
            (direction, hessian_product, effects, np.zeros(len(curvatures))),
            self.parameters,
        )
