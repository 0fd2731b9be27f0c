"""Imports point down the layers, and importing the package is fast and needs no extra."""

import ast
import subprocess
import sys
from importlib.util import resolve_name
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PACKAGE = ROOT / "first_py"

# Top to bottom. A component may import itself and lower layers, but no other in its layer.
LAYERS = [
    {"selector", "estimators", "comparison"},
    {"_estimator_base"},
    {"_api", "linear"},
    {"surrogate"},
    {"model", "_simulator"},
    {"_selection"},
    {"_sobol", "_prediction", "_streaming"},
    {"_inference"},
    {"_model"},
    {"_neighbors"},
    {"_data"},
    {"_parallel"},
    {"_kernels"},
    {"results", "datasets", "options"},
    {"_plots"},
    {"_extras", "_warnings"},
]
LAYER_INDEX = {component: index for index, layer in enumerate(LAYERS) for component in layer}
SLOW_MODULES = {"distributed", "matplotlib", "pandas", "scipy.stats", "sklearn"}


def list_imports(source, package):
    """Return the absolute name of every import in `source`, lazy and nested ones included."""
    names = []
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package)
            names += [f"{module}.{alias.name}" for alias in node.names]
    return names


def list_file_imports(path):
    package = ".".join(path.parent.relative_to(ROOT).parts)
    return list_imports(path.read_text(encoding="utf-8"), package)


def violates_layers(component, imported_name):
    """Return whether `component` is forbidden to import `imported_name`."""
    top_level, target, *_ = [*imported_name.split("."), None]
    if top_level != "first_py" or target == component:
        return False
    # A target in no layer comes from the package's __init__, which is above them all.
    return LAYER_INDEX.get(target, -1) <= LAYER_INDEX[component]


def run_script(source):
    """Run `source` in a new interpreter, and return the set of words that it prints."""
    command = [sys.executable, "-c", source]
    return set(subprocess.check_output(command, cwd=ROOT, text=True).split())


def test_imports_point_down_the_layers():
    components, violations = set(), []
    for path in sorted(set(PACKAGE.rglob("*.py")) - {PACKAGE / "__init__.py"}):
        component = path.relative_to(PACKAGE).with_suffix("").parts[0]
        assert component in LAYER_INDEX, f"Add {component} to LAYERS."
        components.add(component)
        violations += [
            f"{path.relative_to(ROOT)} imports {name}"
            for name in list_file_imports(path)
            if violates_layers(component, name)
        ]
    assert components == set(LAYER_INDEX)
    assert violations == []


@pytest.mark.parametrize(
    ("component", "source", "expected"),
    [
        ("_data", "import first_py._neighbors.scorer", True),
        ("_data", "from first_py import first", True),
        ("_data", "lazy from first_py._model import basis", True),
        ("_data", "def load():\n    from first_py._api.selection import first", True),
        ("_api", "from ..linear import lm", True),
        ("_data", "from .._parallel import parallel_map", False),
        ("_data", "from .table import Table", False),
    ],
)
def test_layer_check_detects_upward_and_sibling_imports(component, source, expected):
    [name] = list_imports(source, f"first_py.{component}")
    assert violates_layers(component, name) == expected


def test_only_the_tests_of_benchmarks_import_benchmarks():
    test_directory = ROOT / "tests"
    violations = [
        f"{path.relative_to(ROOT)} imports {name}"
        for path in sorted(test_directory.rglob("*.py"))
        if not path.is_relative_to(test_directory / "benchmarks")
        for name in list_file_imports(path)
        if name.split(".")[0] == "benchmarks"
    ]
    assert violations == []


def test_importing_the_package_loads_no_slow_module():
    modules = run_script("import sys, first_py; print(*sys.modules)")
    assert "first_py" in modules
    assert modules & SLOW_MODULES == set()


@pytest.mark.parametrize(
    "statement",
    ["import first_py; help(first_py)", "from first_py import *; print(*globals())"],
    ids=["help", "star import"],
)
def test_package_introspection_works_without_scikit_learn(statement):
    # None in sys.modules makes the import raise ModuleNotFoundError.
    words = run_script(f"import sys; sys.modules['sklearn'] = None; {statement}")
    assert any(word.startswith("total_sobol") for word in words)
