"""Run the cases of a section, and store their records."""

import sys
import time
import traceback

from benchmarks.records import RecordStore


def select_methods(cases, name_filters=None, methods=None):
    """Return the methods to run for each of `cases` whose name contains any of `name_filters`.

    Only `methods` are kept. Either filter selects everything if it is None.
    """
    selection = {}
    for name, case in cases.items():
        case_methods = [method for method in case.methods if methods is None or method in methods]
        if case_methods and (name_filters is None or any(text in name for text in name_filters)):
            selection[name] = case_methods
    return selection


def run_section(section_name, cases, selection, settings, results_directory):
    """Run and store the methods in `selection`, and return the names of the cases that failed."""
    store = RecordStore(results_directory, section_name)
    failed_cases = []
    for name, methods in selection.items():
        start = time.perf_counter()
        try:
            records = cases[name].run(methods, settings)
        except Exception:  # One failure must not abort a run of several hours.
            traceback.print_exc()
            records = {}
            failed_cases.append(name)
        store.replace_records(name, methods, records, cases)
        status = "FAILED" if name in failed_cases else "done"
        print(
            f"{section_name}: {name}: {status} in {time.perf_counter() - start:.1f} s",
            file=sys.stderr,
        )
    return failed_cases
