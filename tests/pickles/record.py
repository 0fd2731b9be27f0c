"""Pickle every type of result with a released first_py, and record its attributes and outputs.

Run it with the release first on the path, and pass the output directory:

    PYTHONPATH=<clone of the release> python tests/pickles/record.py tests/pickles/<commit>
"""

import json
import pickle
import sys
import warnings
from dataclasses import is_dataclass
from importlib.metadata import version
from pathlib import Path

import numpy as np
from cases import generate_results, make_new_rows
from usage import call_methods

import first_py

LIBRARIES = ["formulaic", "numpy", "pandas", "polars", "pyarrow", "scikit-learn"]


def convert_to_json(value):
    """Convert `value` to JSON types. A first_py object becomes a dict of its public attributes."""
    if isinstance(value, first_py.FirstSelector):
        value = {name: item for name, item in vars(value).items() if name.endswith("_")}
    elif is_dataclass(value):
        attributes = {name: getattr(value, name) for name in dir(value) if not name.startswith("_")}
        value = {name: item for name, item in attributes.items() if not callable(item)}
    if isinstance(value, dict):
        return {name: convert_to_json(item) for name, item in value.items()}
    if isinstance(value, list | tuple | np.ndarray):
        return [convert_to_json(item) for item in value]
    if isinstance(value, float):
        return float(f"{value:.12g}")
    return value.item() if isinstance(value, np.generic) else value


def main(output_directory):
    output_directory.mkdir(exist_ok=True)
    lines = []
    for name, container, result in generate_results():
        (output_directory / f"{name}.pickle").write_bytes(pickle.dumps(result, protocol=4))
        outputs = call_methods(result, make_new_rows(container))
        record = {"name": name, "kind": container, "attributes": result, "use": outputs}
        # Dates have no JSON type, and are written with `str`.
        lines.append(json.dumps(convert_to_json(record), default=str) + "\n")
    (output_directory / "records.jsonl").write_text("".join(lines))
    versions = {library: version(library) for library in LIBRARIES}
    (output_directory / "versions.json").write_text(json.dumps(versions, indent=2) + "\n")


if __name__ == "__main__":
    warnings.filterwarnings("ignore", "Only .* rows have every candidate")
    main(Path(sys.argv[1]))
