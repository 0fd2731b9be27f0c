"""When the progress bar appears, and what it prints."""

import io
import sys
import threading
import time

import generic_tasks as tasks
import pytest

from first_py import datasets, first, total_sobol
from first_py._parallel import Executor, Stage, parallel_map, progress, report_stage


class TerminalStream(io.StringIO):
    def isatty(self):
        return True


class NotebookStream(io.StringIO):
    __module__ = "ipykernel.iostream"


def capture_progress(stream, monkeypatch, delay=0.0, function=tasks.echo_task, **options):
    """Run two labeled maps with `stream` as stderr, and return what they wrote to it."""
    monkeypatch.setattr(sys, "stderr", stream)
    monkeypatch.setattr(progress, "DELAY_SECONDS", delay)
    with Executor(**options):
        parallel_map(function, None, range(3), seconds=0, label="forward")
        parallel_map(function, None, range(5), seconds=0, label="backward")
    return stream.getvalue()


def run_nested_call(shared, task):
    with Executor():
        parallel_map(tasks.echo_task, None, range(2), seconds=0, label="inner")


def test_one_bar_tracks_successive_maps_and_is_erased(backend_options, monkeypatch, worker_log):
    text = capture_progress(TerminalStream(), monkeypatch, **backend_options)
    worker_log.assert_ran_on(**backend_options)
    assert text.index("forward") < text.index("/3") < text.index("backward") < text.index("/5")
    assert "\n" not in text
    assert "-" not in text  # No rate is negative.
    assert text.endswith(" \r")


@pytest.mark.filterwarnings("error")
def test_notebook_shows_a_bar_without_a_warning(monkeypatch):
    assert "forward" in capture_progress(NotebookStream(), monkeypatch)


@pytest.mark.parametrize(
    ("stream_type", "options"),
    [(io.StringIO, {}), (TerminalStream, {"progress": False}), (TerminalStream, {"delay": 60})],
    ids=["redirected", "disabled", "short"],
)
def test_bar_is_suppressed(stream_type, options, monkeypatch):
    assert capture_progress(stream_type(), monkeypatch, **options) == ""


def test_calls_inside_tasks_show_no_bar(monkeypatch):
    text = capture_progress(TerminalStream(), monkeypatch, function=run_nested_call)
    assert "forward" in text
    assert "inner" not in text


@pytest.mark.parametrize("function", [first, total_sobol])
def test_default_call_shows_every_stage_in_order(function, monkeypatch):
    monkeypatch.setattr(sys, "stderr", stream := TerminalStream())
    monkeypatch.setattr(progress, "DELAY_SECONDS", 0)
    data = datasets.friedman(300, 6)
    function(data.X, data.y)
    text = stream.getvalue()
    positions = [text.index(f"\r{stage.value} |") for stage in Stage]
    assert positions == sorted(positions)
    assert "stage 4/4" in text
    assert "step 3" in text
    assert text.endswith(" \r")


def test_bar_appears_during_a_step_that_reports_nothing(monkeypatch):
    monkeypatch.setattr(sys, "stderr", stream := TerminalStream())
    monkeypatch.setattr(progress, "DELAY_SECONDS", 0.2)
    with Executor():
        report_stage(Stage.FORWARD)
        deadline = time.monotonic() + 10
        while "stage 2/4" not in stream.getvalue() and time.monotonic() < deadline:
            time.sleep(0.01)
    assert "stage 2/4" in stream.getvalue()
    assert "first_py progress" not in {thread.name for thread in threading.enumerate()}
