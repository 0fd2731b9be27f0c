"""The default's recall with each source of hypotheses disabled. No public option does that."""

from contextlib import nullcontext
from functools import partial
from unittest.mock import patch

from benchmarks.cases import make_repeated_case
from benchmarks.records import group_by_method
from benchmarks.suites.selection.families import evaluate_problem, format_recall, summarize_outcomes
from first_py._inference import hypotheses, interaction_screening
from first_py._model.stepwise import list_parent_terms

DRAW_COUNT = 40
# Each of these families depends on one source of hypotheses.
FAMILIES = "moderated", "few_rows", "parity", "weak_levels", "rough", "phase"


def disable_function(module, function):
    """Return a context in which `function`, as `module` calls it, returns an empty list."""
    return patch.object(module, function.__name__, return_value=[])


def disable_products(disabled_order):
    """Return a context in which no product of `disabled_order` columns is proposed."""
    original = interaction_screening.propose_products

    def propose_products(model, columns, order):
        return [] if order == disabled_order else original(model, columns, order)

    return patch.object(interaction_screening, original.__name__, propose_products)


disable_screen = partial(disable_function, interaction_screening)
ABLATIONS = {
    "default": nullcontext,
    "no products with model terms": partial(disable_function, hypotheses, list_parent_terms),
    "no pairs": partial(disable_products, 2),
    "no triples": partial(disable_products, 3),
    "no neighbors in one column": partial(
        disable_screen, interaction_screening.propose_column_smoothers
    ),
    "no neighbors in a pair": partial(disable_screen, interaction_screening.propose_pair_smoothers),
    "no neighbors with the selected": partial(
        disable_screen, interaction_screening.propose_smoother_extensions
    ),
}


def evaluate_ablation(family, method, seed):
    with ABLATIONS[method]():
        return evaluate_problem(family, method, seed)


def make_cases(quick):
    draw_counts = dict.fromkeys(ABLATIONS, DRAW_COUNT)
    return {
        family: make_repeated_case(
            partial(evaluate_ablation, family), draw_counts, summarize_outcomes
        )
        for family in (["parity"] if quick else FAMILIES)
    }


def tabulate_recall(records):
    for method in group_by_method(records):
        recalls = {
            name: format_recall(case[method]) for name, case in records.items() if method in case
        }
        yield {"variant": method} | recalls


TABLES = {"ablation": tabulate_recall}
