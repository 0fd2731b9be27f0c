import shutil

from benchmarks.records import RESULTS_DIRECTORY
from benchmarks.report import DOCS_DIRECTORY, TABLE_BLOCK, update_docs
from benchmarks.suites import SECTIONS, load_section


def test_report_rewrites_marked_tables_and_fails_on_missing_records(run_quick, tmp_path, capsys):
    page = tmp_path / "page.md"
    page.write_text("Before\n<!-- table:scaling -->\nstale\n<!-- /table -->\nAfter\n")
    report = "report", "--docs", str(tmp_path)
    assert run_quick("scale.rows", *report, "--methods", "published") == 0
    text = page.read_text(encoding="utf-8")
    assert text.startswith("Before\n<!-- table:scaling -->\n\n| inputs | rows | published |")
    assert text.endswith("×) |\n\n<!-- /table -->\nAfter\n")
    assert (tmp_path / "images" / "scaling.png").read_bytes().startswith(b"\x89PNG")

    page.write_text(text + "<!-- table:speed -->\n<!-- /table -->", encoding="utf-8")
    assert run_quick(*report) == 1
    assert "'speed'" in capsys.readouterr().err
    assert page.read_text(encoding="utf-8").startswith(text)


def test_manual_shows_each_table_exactly_once():
    defined_names = [name for section in SECTIONS for name in load_section(section).TABLES]
    marked_names = [
        name
        for page in DOCS_DIRECTORY.glob("*.md")
        for name in TABLE_BLOCK.findall(page.read_text(encoding="utf-8"))
    ]
    assert sorted(marked_names) == sorted(["environment", *defined_names])
    assert len(marked_names) == len(set(marked_names))


def test_benchmarks_page_matches_the_stored_records(tmp_path):
    page = DOCS_DIRECTORY / "benchmarks.md"
    shutil.copy(page, tmp_path)
    assert update_docs(RESULTS_DIRECTORY, tmp_path) == []
    assert (tmp_path / page.name).read_text(encoding="utf-8") == page.read_text(encoding="utf-8")
