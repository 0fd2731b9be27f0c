import json

import pytest

from benchmarks import cli
from benchmarks.cases import Case
from benchmarks.records import RESULTS_DIRECTORY, RecordStore
from benchmarks.suites import SECTIONS
from benchmarks.suites.speed import linear, pyfirst


def test_targets_expand_to_sections():
    assert cli.expand_targets([]) == SECTIONS
    assert cli.expand_targets(["report"]) == []
    assert cli.expand_targets(["scale.rows", "real_tables"]) == [
        "real_tables.lightgbm",
        "real_tables.model",
        "real_tables.equivalence",
        "real_tables.sums",
        "real_tables.selection",
        "real_tables.prediction",
        "real_tables.frames",
        "scale.rows",
    ]


def test_partial_rerun_preserves_other_records(run_quick, tmp_path):
    store = RecordStore(tmp_path, "speed.pyfirst")
    assert run_quick("speed.pyfirst", "--methods", "default", "--only", "friedman", "tied") == 0
    before = store.read_records()
    assert run_quick("speed.linear", "--methods", "first_py", "--only", "lm") == 0
    assert run_quick("speed.pyfirst", "--methods", "published", "--only", "friedman") == 0
    after = store.read_records()

    friedman, tied = before
    assert after[tied] == before[tied]
    assert after[friedman]["default"] == before[friedman]["default"]
    content = json.loads((tmp_path / "speed.json").read_text())
    assert list(content["sections"]) == ["pyfirst", "linear"]
    assert "numba" in content["runs"][after[friedman]["published"]["run"]]["versions"]


def test_failed_case_loses_its_record_and_later_cases_run(run_quick, tmp_path, monkeypatch):
    passing_case = Case(["a"], lambda methods, settings: {"a": {"seconds": 1.0}})
    cases = {"first": passing_case}
    monkeypatch.setattr(pyfirst, "make_cases", lambda quick: cases)
    assert run_quick("speed.pyfirst") == 0

    cases |= {"first": Case(["a"], lambda methods, settings: 1 / 0), "second": passing_case}
    assert run_quick("speed.pyfirst") == 1
    assert list(RecordStore(tmp_path, "speed.pyfirst").read_records()) == ["second"]


def test_filter_without_match_fails(run_quick):
    assert run_quick("speed", "--only", "no such case") == 1


@pytest.mark.parametrize(("flags", "expected_files"), [(["--quick"], []), ([], ["speed.json"])])
def test_only_full_runs_write_to_the_results_directory(
    flags, expected_files, tmp_path, monkeypatch
):
    case = Case(["first_py"], lambda methods, settings: {"first_py": {"seconds": 1.0}})
    monkeypatch.setattr(linear, "make_cases", lambda quick: {"case": case})
    monkeypatch.setattr(cli, "RESULTS_DIRECTORY", tmp_path)
    assert cli.main(["speed.linear", *flags]) == 0
    assert [path.name for path in tmp_path.iterdir()] == expected_files


@pytest.mark.parametrize(
    ("arguments", "option"),
    [
        ([], "TARGET"),
        (["speed", "--draws", "0"], "--draws"),
        (["report", "--quick"], "--docs"),
        (["--quick", "--results", str(RESULTS_DIRECTORY)], "--results"),
    ],
)
def test_invalid_arguments_are_rejected(arguments, option, capsys):
    with pytest.raises(SystemExit, match="2"):
        cli.parse_arguments(arguments)
    assert option in capsys.readouterr().err.splitlines()[-1]
