"""Render stored records as tables and plots, and write them into the manual."""

import re
from collections import defaultdict
from pathlib import Path

from benchmarks.markdown import format_table
from benchmarks.records import RecordStore
from benchmarks.suites import SECTIONS, SUITES, load_section

DOCS_DIRECTORY = Path(__file__).parent.parent / "docs"
TABLE_BLOCK = re.compile(r"<!-- table:([\w-]+) -->.*?<!-- /table -->", re.DOTALL)
PLOT_DPI = 130


def render_tables(section_name, results_directory):
    """Return the Markdown of each table of `section_name` that has records, by table name."""
    records = RecordStore(results_directory, section_name).read_records()
    if not records:
        return {}
    builders = load_section(section_name).TABLES
    tables = {name: format_table(build_rows(records)) for name, build_rows in builders.items()}
    return {name: text for name, text in tables.items() if text}


def save_plots(section_name, results_directory, output_directory):
    """Save the plots of `section_name` in `output_directory`, if the section has records."""
    records = RecordStore(results_directory, section_name).read_records()
    if not records:
        return
    for file_name, draw_figure in getattr(load_section(section_name), "PLOTS", {}).items():
        output_directory.mkdir(parents=True, exist_ok=True)
        draw_figure(records).savefig(output_directory / file_name, dpi=PLOT_DPI)


def render_environments(results_directory):
    """Return a table of the machines, with the suites and the package versions that ran on each."""
    suites = defaultdict(dict)
    versions = defaultdict(lambda: defaultdict(set))
    for suite in SUITES:
        for run in RecordStore(results_directory, suite).read_environments():
            machine = "{processor}, {cpus} CPUs, {memory_gb} GB, {system}".format(**run)
            key = machine, run["python"]
            suites[key][suite] = None
            for package, version in run["versions"].items():
                versions[key][package].add(version)
    return format_table(
        {
            "suites": ", ".join(suites[machine, python]),
            "hardware": machine,
            "Python": python,
            "packages": ", ".join(
                f"{package} {' or '.join(sorted(numbers))}" for package, numbers in packages.items()
            ),
        }
        for (machine, python), packages in versions.items()
    )


def update_docs(results_directory, docs_directory):
    """Rewrite every marked table and every plot. Return the marked tables that have no records."""
    tables = {"environment": render_environments(results_directory)}
    for section_name in SECTIONS:
        tables |= render_tables(section_name, results_directory)
        save_plots(section_name, results_directory, docs_directory / "images")
    missing_tables = []

    def replace_block(match):
        name = match[1]
        if not tables.get(name):
            missing_tables.append(name)
            return match[0]
        return f"<!-- table:{name} -->\n\n{tables[name]}\n\n<!-- /table -->"

    for page in sorted(docs_directory.glob("*.md")):
        text = page.read_text(encoding="utf-8")
        updated_text = TABLE_BLOCK.sub(replace_block, text)
        if updated_text != text:
            page.write_text(updated_text, encoding="utf-8")
    return missing_tables
