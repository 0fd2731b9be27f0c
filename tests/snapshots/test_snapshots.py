"""The published method reproduces its stored outputs, which are a promise to its users."""

import json
from pathlib import Path

import pytest

from tests.snapshots.record import record_case

RECORDS = map(json.loads, Path(__file__).with_name("outputs.jsonl").read_text().splitlines())
EXPECTED_OUTPUTS = {
    record["case"]: record["output"] for record in RECORDS if record["method"] == "published"
}
TOLERANCE = 1e-9  # CPUs and library versions differ in the last bits.


def flatten_json(value, path=""):
    """Return the scalars and empty containers in `value`, keyed by their paths."""
    if not (isinstance(value, dict | list) and value):
        return {path: value}
    leaves = {}
    for key, item in value.items() if isinstance(value, dict) else enumerate(value):
        leaves |= flatten_json(item, f"{path}/{key}")
    return leaves


@pytest.mark.parametrize("case", EXPECTED_OUTPUTS)
def test_published_output_matches_snapshot(case):
    expected = {
        path: pytest.approx(value, rel=TOLERANCE, abs=TOLERANCE, nan_ok=True)
        if isinstance(value, float)
        else value
        for path, value in flatten_json(EXPECTED_OUTPUTS[case]).items()
    }
    assert flatten_json(record_case(case, "published")["output"]) == expected
