"""The stored records: one JSON file for each suite.

`sections[section][case][method]` is a record, a dict of measurements. Its field "run" is a key of
`runs`, which holds the hardware and the package versions.
"""

import json
import platform
from collections import defaultdict
from datetime import UTC, datetime
from importlib.metadata import distributions
from pathlib import Path
from statistics import fmean

import psutil

RESULTS_DIRECTORY = Path(__file__).parent / "results"
RECORDED_PACKAGES = (
    *("first_py", "numpy", "numba", "scipy", "pandas", "polars", "distributed"),
    *("pyfirst", "faiss-cpu", "pykdtree", "scikit-learn", "boruta", "statsmodels"),
    *("lightgbm", "salib", "openturns", "pyarrow"),
)


def read_processor_name():
    cpuinfo = Path("/proc/cpuinfo")
    lines = cpuinfo.read_text().splitlines() if cpuinfo.exists() else []
    models = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    return next(models, platform.processor() or platform.machine())


def describe_environment():
    versions = {package.name.lower(): package.version for package in distributions()}
    return {
        "processor": read_processor_name(),
        "cpus": psutil.cpu_count(),
        "memory_gb": round(psutil.virtual_memory().total / 2**30),
        "system": f"{platform.system()} {platform.machine()}",
        "python": platform.python_version(),
        "versions": {name: versions[name] for name in RECORDED_PACKAGES if name in versions},
    }


class RecordStore:
    """The records of the section `name`, such as "speed.pyfirst", in its suite's file."""

    def __init__(self, directory, name):
        suite, _, self._section = name.partition(".")
        self._path = directory / f"{suite}.json"
        self._run_id = datetime.now(UTC).isoformat(timespec="seconds")

    def read_records(self):
        """Return the section's records, by case and then by method."""
        return self._read_file()["sections"].get(self._section, {})

    def replace_records(self, case_name, methods, new_records, cases):
        """Replace the records of `methods` in the case `case_name` with `new_records`, and save.

        A method that is missing from `new_records` has failed, and loses its stored record. Records
        take the order of `cases`, and those of unknown cases or methods are dropped.
        """
        content = self._read_file()
        stored = defaultdict(dict, content["sections"].get(self._section, {}))
        for method in methods:
            stored[case_name].pop(method, None)
        for method, record in new_records.items():
            stored[case_name][method] = record | {"run": self._run_id}
        content["sections"][self._section] = {
            name: {
                method: stored[name][method] for method in case.methods if method in stored[name]
            }
            for name, case in cases.items()
            if stored[name]
        }
        if self._run_id not in content["runs"]:
            content["runs"][self._run_id] = describe_environment()
        run_ids = {
            record["run"]
            for section in content["sections"].values()
            for case in section.values()
            for record in case.values()
        }
        content["runs"] = {run_id: content["runs"][run_id] for run_id in sorted(run_ids)}
        self._write_file(content)

    def read_environments(self):
        """Return the environment of each run in the suite's file."""
        return list(self._read_file()["runs"].values())

    def _read_file(self):
        if not self._path.exists():
            return {"runs": {}, "sections": {}}
        return json.loads(self._path.read_text())

    def _write_file(self, content):
        self._path.parent.mkdir(parents=True, exist_ok=True)
        # An interrupted write must not lose the earlier records.
        temporary_path = self._path.with_suffix(".tmp")
        temporary_path.write_text(json.dumps(content, indent=1) + "\n")
        temporary_path.replace(self._path)


def filter_cases(records, prefix):
    """Return the cases of `records` that are named "`prefix`/...", without that prefix."""
    return {
        name.removeprefix(f"{prefix}/"): case
        for name, case in records.items()
        if name.startswith(f"{prefix}/")
    }


def group_by_method(records):
    """Return each method's list of records over the cases of `records`."""
    groups = defaultdict(list)
    for case in records.values():
        for method, record in case.items():
            groups[method].append(record)
    return groups


def get_field(case, method, key="seconds"):
    """Return the field `key` of the record of `method` in `case`, or None if it is missing."""
    return case.get(method, {}).get(key)


def average_field(records, key):
    """Return the mean of the field `key` over a list of `records`."""
    return fmean(record[key] for record in records)
