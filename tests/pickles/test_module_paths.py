"""New pickles refer only to modules whose paths are stable, so that all others are free to move."""

import io
import pickle

import pytest

from first_py import FirstRegressor, Options, datasets
from tests.pickles.cases import generate_results

STABLE_MODULES = {"results", "model", "selector", "estimators", "linear", "options", "datasets"}
STABLE_MODULES.add("surrogate")


class ModuleRecordingUnpickler(pickle.Unpickler):
    """Records the module of every class and function that a pickle refers to."""

    def __init__(self, file):
        super().__init__(file)
        self.module_names = set()

    def find_class(self, module_name, name):
        self.module_names.add(module_name)
        return super().find_class(module_name, name)


def find_pickled_modules(value):
    """Return the top-level modules of first_py to which a pickle of `value` refers."""
    unpickler = ModuleRecordingUnpickler(io.BytesIO(pickle.dumps(value)))
    unpickler.load()
    return {name.split(".")[1] for name in unpickler.module_names if name.startswith("first_py.")}


@pytest.mark.filterwarnings("ignore:Only .* rows have every candidate")
def test_new_pickles_refer_only_to_stable_modules():
    values = {name: result for name, _, result in generate_results()}
    values |= {"options": Options(), "dataset": datasets.ishigami(10)}
    values["estimator"] = FirstRegressor().fit(values["dataset"].X, values["dataset"].y)
    all_modules = set()
    for name, value in values.items():
        modules = find_pickled_modules(value)
        assert modules <= STABLE_MODULES, name
        all_modules |= modules
    assert all_modules == STABLE_MODULES
