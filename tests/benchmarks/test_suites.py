from itertools import islice

import numpy as np
import pytest

from benchmarks.peers.selectors import SELECTORS, Selector
from benchmarks.records import RESULTS_DIRECTORY, RecordStore
from benchmarks.suites import SECTIONS, load_section
from benchmarks.suites.real_tables import prediction
from benchmarks.suites.selection.ablation import evaluate_ablation
from benchmarks.suites.selection.relevance import find_seed
from benchmarks.suites.selection.scenarios import evaluate_recovery
from workloads.families import draw_problem, generate_relevance_problems
from workloads.scenarios import DUPLICATE_SCENARIOS


@pytest.mark.parametrize("section", SECTIONS)
def test_section_has_quick_cases_and_a_record_for_each_full_case(section):
    module = load_section(section)
    assert module.make_cases(quick=True)
    expected = {name: list(case.methods) for name, case in module.make_cases(quick=False).items()}
    records = RecordStore(RESULTS_DIRECTORY, section).read_records()
    assert {name: list(case) for name, case in records.items()} == expected


@pytest.mark.parametrize(
    ("arguments", "table"),
    [
        ("real_tables.selection --methods default stepwise ridge", "real"),
        ("real_tables.prediction --methods predict lasso all", "prediction"),
        ("real_tables.frames", "frames"),
        ("selection.scenarios --methods default stepwise ridge", "scenarios"),
        ("selection.families", "copula_families"),
        ("selection.ablation", "ablation"),
        ("selection.relevance --methods relevant", "relevance"),
        ("selection.weights", "weights-level"),
        ("indices.analytic --methods total", "coverage"),
        ("indices.intervals", "simulator_coverage"),
        ("speed.interfaces --methods published --only polars", "interfaces"),
        ("speed.linear --methods first_py RidgeCV", "linear"),
        ("scale.axes", "axes"),
    ],
)
def test_section_prints_its_table(arguments, table, run_quick, capsys, monkeypatch):
    monkeypatch.setitem(prediction.MODELS, "lightgbm", prediction.make_extra_trees)
    assert run_quick(*arguments.split()) == 0
    assert f"### {table}\n\n| " in capsys.readouterr().out


@pytest.mark.parametrize(
    ("selected", "is_exact", "false_negatives", "false_positives"),
    [([0, 2, 9], True, 0, 0), ([0, 1, 2, 9], False, 0, 1), ([0, 5], False, 2, 1)],
)
def test_either_near_copy_counts_as_active(
    selected, is_exact, false_negatives, false_positives, monkeypatch
):
    selector = Selector(lambda X, y: np.isin(np.arange(X.shape[1]), selected), max_draws=1)
    monkeypatch.setitem(SELECTORS, "fixed", selector)
    outcome = evaluate_recovery("near_copy", DUPLICATE_SCENARIOS["near_copy"], "fixed", 0)
    assert outcome["exact"] == outcome["exactly_one_copy"] == is_exact
    assert outcome["false_negatives"] == false_negatives
    assert outcome["false_positives"] == false_positives


@pytest.mark.parametrize(("variant", "expected"), [("default", 3), ("no triples", 0)])
def test_parity_is_recovered_only_with_triples(variant, expected):
    assert evaluate_ablation("parity", variant, 0)["true_positives"] == expected


def test_relevance_seeds_follow_the_generator():
    for index, (expected, _) in enumerate(islice(generate_relevance_problems("correlated"), 2)):
        actual = draw_problem("correlated", find_seed("correlated", index))
        np.testing.assert_array_equal(actual.y, expected.y)
