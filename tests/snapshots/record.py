"""Write the output of every case, one JSON line each, with the first_py that is on the path.

Results are bit-identical only on one CPU and one set of libraries. To check a refactoring, record
before and after it on the same machine, and compare the two files:

    python -m tests.snapshots.record tests/snapshots/outputs.jsonl
"""

import json
import sys
from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from hashlib import sha256
from pathlib import Path

import numpy as np

from tests.snapshots.cases import CASES, run_case

# These fields are stored only in the digest, since they would make up most of the file.
LARGE_FIELDS = {"steps", "effects"}
MESSAGE_FIELDS = {"omitted", "ignored_columns", "_deferred_fit"}


def convert_to_json(value, skipped_fields=frozenset()):
    if is_dataclass(value):
        value = {field.name: getattr(value, field.name) for field in fields(value)}
    if isinstance(value, Mapping):
        names = [name for name in value if name not in skipped_fields]
        return {name: convert_to_json(value[name], skipped_fields) for name in names}
    if isinstance(value, list | tuple | np.ndarray):
        return [convert_to_json(item, skipped_fields) for item in value]
    value = value.item() if isinstance(value, np.generic) else value
    return value if isinstance(value, int | float | None) else str(value)


def record_case(name, method):
    result = run_case(name, method)
    complete_text = json.dumps(convert_to_json(result, MESSAGE_FIELDS))
    return {
        "case": name,
        "method": method,
        "digest": sha256(complete_text.encode()).hexdigest()[:16],
        "output": convert_to_json(result, LARGE_FIELDS | MESSAGE_FIELDS),
    }


if __name__ == "__main__":
    records = [record_case(name, method) for name, case in CASES.items() for method in case[-1]]
    Path(sys.argv[1]).write_text("".join(json.dumps(record) + "\n" for record in records))
