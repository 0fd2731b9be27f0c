"""Run a function in a new interpreter, and measure its memory from the parent process."""

import json
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from importlib import import_module
from pathlib import Path

import psutil

REPOSITORY_ROOT = Path(__file__).parent.parent
POLL_INTERVAL_SECONDS = 0.03
BASELINE_MESSAGE = "memory baseline\n"


def measure_process_tree(process):
    """Return the bytes held by `process` and its descendants. Linux counts shared pages once."""
    total_bytes = 0
    for member in [process, *process.children(recursive=True)]:
        with suppress(psutil.NoSuchProcess):
            memory = member.memory_full_info()
            total_bytes += getattr(memory, "pss", memory.rss)
    return total_bytes


def set_memory_baseline():
    """In the child, block until the parent has sampled the baseline of "added_mb"."""
    print(BASELINE_MESSAGE, end="", flush=True)
    sys.stdin.readline()


def measure_added_memory(child):
    """Return the peak bytes that the `Popen` object `child` adds to its baseline until it exits."""
    process = psutil.Process(child.pid)
    peak = baseline = measure_process_tree(process)
    child.stdin.close()  # unblocks `set_memory_baseline`
    while child.poll() is None:
        peak = max(peak, measure_process_tree(process))
        time.sleep(POLL_INTERVAL_SECONDS)
    return peak - baseline


def run_in_subprocess(function, **arguments):
    """Return the record `function(**arguments)`, computed in a new interpreter.

    `arguments` must be JSON values. If `function` calls `set_memory_baseline`, the record gains
    the field "added_mb".
    """
    with tempfile.TemporaryDirectory() as directory:
        output_path = Path(directory) / "record.json"
        request = json.dumps([function.__module__, function.__name__, arguments, str(output_path)])
        command = [sys.executable, "-m", "benchmarks.isolation", request]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        with subprocess.Popen(command, cwd=REPOSITORY_ROOT, text=True, **pipes) as child:
            has_baseline = BASELINE_MESSAGE in child.stdout  # reads up to that line, or to the end
            memory = {"added_mb": measure_added_memory(child) / 1e6} if has_baseline else {}
        if child.returncode:
            raise subprocess.CalledProcessError(child.returncode, command)
        return json.loads(output_path.read_text()) | memory


if __name__ == "__main__":
    module_name, function_name, arguments, output_path = json.loads(sys.argv[1])
    record = getattr(import_module(module_name), function_name)(**arguments)
    Path(output_path).write_text(json.dumps(record))
