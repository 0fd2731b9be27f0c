"""Measure first_py beside its peers, store the records, and print them as Markdown tables.

A target is a suite, such as `speed`, or a section, such as `speed.pyfirst`. The target `report`
measures nothing: it rewrites the tables and plots in docs/ from the stored records.
"""

import argparse
import sys
import tempfile
from pathlib import Path

from benchmarks.cases import Settings
from benchmarks.records import RESULTS_DIRECTORY
from benchmarks.report import DOCS_DIRECTORY, render_tables, save_plots, update_docs
from benchmarks.runner import run_section, select_methods
from benchmarks.suites import SECTIONS, SUITES, load_section


def parse_arguments(argv):
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks", description=__doc__, epilog=f"sections: {', '.join(SECTIONS)}"
    )
    add = parser.add_argument
    add("targets", nargs="*", choices=[*SUITES, *SECTIONS, "report"], metavar="TARGET")
    add("--quick", action="store_true", help="use tiny inputs; without a target, run every section")
    add("--only", nargs="+", metavar="TEXT", help="run the cases whose names contain any TEXT")
    add("--methods", nargs="+", metavar="NAME", help="run these methods; keep the others' records")
    add("--draws", type=int, help="the maximum number of draws of each experiment")
    add("--jobs", type=int, default=-1, help="worker processes for the draws (default: all cores)")
    add("--list", action="store_true", help="print the cases and their methods, and run nothing")
    add("--results", type=Path, help="directory of the records (with --quick, a temporary one)")
    add("--docs", type=Path, default=DOCS_DIRECTORY, help="directory that `report` updates")
    arguments = parser.parse_args(argv)

    if not (arguments.targets or arguments.quick or arguments.list):
        parser.error("pass a TARGET, --quick or --list")
    if arguments.draws is not None and arguments.draws < 1:
        parser.error(f"--draws must be at least 1, got {arguments.draws}")
    if arguments.quick:
        if arguments.results and arguments.results.resolve() == RESULTS_DIRECTORY.resolve():
            parser.error("--quick must not overwrite the stored records; change --results")
        if "report" in arguments.targets and arguments.docs.resolve() == DOCS_DIRECTORY.resolve():
            parser.error("--quick must not overwrite the manual; pass --docs")
    return arguments


def expand_targets(targets):
    """Return the sections that `targets` name, or all sections if `targets` is empty."""
    return [
        name
        for name in SECTIONS
        if not targets or name in targets or name.partition(".")[0] in targets
    ]


def run_sections(section_names, arguments, results_directory):
    """Run or list `section_names`, print their tables, and return a list of error messages."""
    settings = Settings(arguments.quick, arguments.draws, arguments.jobs)
    errors = []
    has_match = False
    for section_name in section_names:
        cases = load_section(section_name).make_cases(arguments.quick)
        selection = select_methods(cases, arguments.only, arguments.methods)
        if not selection:
            continue
        has_match = True
        if arguments.list:
            for name, methods in selection.items():
                print(f"{section_name}: {name}: {', '.join(methods)}")
            continue
        failed_cases = run_section(section_name, cases, selection, settings, results_directory)
        errors += [f"Failed: {section_name}: {name}" for name in failed_cases]
        for name, text in render_tables(section_name, results_directory).items():
            print(f"\n### {name}\n\n{text}", flush=True)
        if arguments.quick:
            save_plots(section_name, results_directory, results_directory)
    if section_names and not has_match:
        errors.append("No case matches --only and --methods. --list prints the cases.")
    return errors


def main(argv=None):
    """Run the command line `argv`, and return the exit status."""
    arguments = parse_arguments(argv)
    with tempfile.TemporaryDirectory() as temporary_directory:
        default_directory = Path(temporary_directory) if arguments.quick else RESULTS_DIRECTORY
        results_directory = arguments.results or default_directory
        errors = run_sections(expand_targets(arguments.targets), arguments, results_directory)
        if "report" in arguments.targets and not arguments.list:
            missing_tables = update_docs(results_directory, arguments.docs)
            errors += [f"No records for the table {name!r}." for name in missing_tables]
    for error in errors:
        print(error, file=sys.stderr)
    return 1 if errors else 0
