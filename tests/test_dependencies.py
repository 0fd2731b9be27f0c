"""The declared dependencies, and the private names of theirs that first_py uses."""

import inspect
import sys
import tomllib
from importlib.metadata import version
from itertools import chain

import numpy as np
import pytest
from formulaic.parser import DefaultFormulaParser
from formulaic.transforms import poly
from formulaic.utils.stateful_transforms import stateful_eval
from joblib.externals.loky import process_executor
from numba import njit
from numba.core.errors import NumbaError
from numba.cpython.unsafe.numbers import trailing_zeros
from packaging.requirements import Requirement

from first_py._kernels.jit import inlined
from tests.test_architecture import PACKAGE, ROOT, list_file_imports

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
REQUIRED = [Requirement(line) for line in PROJECT["dependencies"]]
EXTRAS = {
    extra: [Requirement(line) for line in lines]
    for extra, lines in PROJECT["optional-dependencies"].items()
}
ALL_REQUIREMENTS = [*REQUIRED, *chain.from_iterable(EXTRAS.values())]


def get_names(requirements):
    return {requirement.name for requirement in requirements}


def test_every_imported_library_is_declared():
    imported_names = [name for path in PACKAGE.rglob("*.py") for name in list_file_imports(path)]
    libraries = {name.split(".")[0] for name in imported_names} - sys.stdlib_module_names
    # scikit-learn is the one distribution whose module has another name.
    assert libraries - get_names(ALL_REQUIREMENTS) - {"sklearn"} == set()


def test_optional_dependencies_of_dependencies_are_declared():
    assert "psutil" in get_names(REQUIRED)
    assert "pyarrow" in get_names(EXTRAS["sklearn"])
    assert "cryptography" in get_names(EXTRAS["cluster"])


@pytest.mark.parametrize("library", ["numba", "joblib", "dask", "distributed", "formulaic"])
def test_library_whose_private_names_are_used_has_an_upper_bound(library):
    [requirement] = [entry for entry in ALL_REQUIREMENTS if entry.name == library]
    assert requirement.marker is None
    assert "<" in {specifier.operator for specifier in requirement.specifier}
    assert version(library) in requirement.specifier


def test_numba_compiles_without_its_runtime():
    @inlined
    def allocate_array():
        return np.zeros(3).sum()

    with pytest.raises(NumbaError, match=r"Only accept returning of array|NRT required"):
        allocate_array.compile(())


def test_numba_counts_trailing_zeros():
    count_zeros = njit(lambda value: trailing_zeros(value))
    assert [count_zeros(value) for value in (1, 12, 2**40)] == [0, 2, 40]


def test_loky_has_the_leak_limit_that_pool_workers_disable():
    assert "_MAX_MEMORY_LEAK_SIZE" in process_executor._process_worker.__code__.co_names


def test_formulaic_has_the_syntax_tree_and_the_evaluation_that_formulas_use():
    tree = DefaultFormulaParser(include_intercept=False).get_ast("a:b")
    assert (tree.operator.symbol, [node.token for node in tree.args]) == (":", ["a", "b"])
    state, transforms = {}, {"poly": poly}
    fitted = stateful_eval("poly(x, 2)", transforms | {"x": np.arange(5.0)}, {}, state, None)
    reused = stateful_eval("poly(x, 2)", transforms | {"x": np.arange(2.0)}, {}, state, None)
    assert np.asarray(reused) == pytest.approx(np.asarray(fitted)[:2])
    assert "_state" in inspect.signature(poly).parameters
