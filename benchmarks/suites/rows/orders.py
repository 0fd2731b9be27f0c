"""Whether the order of a cross-sectional table's rows changes the default's answer."""

import warnings
from functools import partial

from benchmarks.cases import make_case
from benchmarks.methods import call_first_py
from workloads.row_orders import CROSS_SECTIONS, ORDERS, load_table, reorder_rows

EXPLAINED_TOLERANCE = 0.05
QUICK_TABLES = "iris", "crabs"


def summarize_selection(X, y):
    with warnings.catch_warnings(record=True, action="always") as records:
        result = call_first_py("first", X, y)
    return {
        "leading": result.selected[0] if result.selected else None,
        "explained": result.explained_variance,
        "has_warning": any("As independent rows" in str(record.message) for record in records),
    }


def measure_order(table, order, settings):
    """Compare `order` with shuffled rows. The column to sort by is their leading factor."""
    X, y = load_table(*table)
    shuffled = summarize_selection(*reorder_rows(X, y, "shuffled"))
    record = summarize_selection(*reorder_rows(X, y, order, shuffled["leading"] or X.columns[0]))
    is_close = abs(record["explained"] - shuffled["explained"]) <= EXPLAINED_TOLERANCE
    return record | {"agrees": bool(is_close and record["leading"] == shuffled["leading"])}


def make_cases(quick):
    return {
        table[1]: make_case(ORDERS, partial(measure_order, table))
        for table in CROSS_SECTIONS
        if not quick or table[1] in QUICK_TABLES
    }


def tabulate_orders(records):
    for order in ORDERS:
        by_table = {name: case[order] for name, case in records.items() if order in case}
        different = {name: record for name, record in by_table.items() if not record["agrees"]}
        warned = [name for name, record in different.items() if record["has_warning"]]
        yield {
            "order": order.replace("_", " "),
            "tables": len(by_table),
            "as when shuffled": len(by_table) - len(different),
            "different, with a warning": ", ".join(warned) or "none",
            "different, without one": ", ".join(sorted(different.keys() - warned)) or "none",
        }


TABLES = {"row_orders": tabulate_orders}
