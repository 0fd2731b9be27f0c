"""One progress bar per call, shown after a delay."""

import sys
from collections.abc import Callable
from enum import Enum
from threading import Event, RLock, Thread
from time import monotonic

# The text bar works in notebooks too, and needs no widgets.
lazy from tqdm import tqdm

from first_py._parallel.worker_count import is_inside_worker

DELAY_SECONDS = 2.0
# The bar is redrawn at this interval. Blocking waits use it too, so that Windows delivers Ctrl-C.
POLL_SECONDS = 0.1
# Stages differ in length, so their bar shows no rate and no remaining time.
_STAGE_FORMAT = "{desc} |{bar:12}| stage {stage}/{total} [{elapsed}{postfix}]"

# Receives the number of tasks that remain.
type ProgressCallback = Callable[[int], None]


class Stage(Enum):
    """The parts of a default call, in order. Each value is a label."""

    READING = "reading"
    FORWARD = "forward selection"
    BACKWARD = "backward elimination"
    ESTIMATING = "estimating"


def ignore_progress(remaining_count: int) -> None:
    """Discard `remaining_count`: the `ProgressCallback` of a map without a bar."""


class Progress:
    """Shows the current stage of a call or, if it has no stages, the tasks of its current map.

    A thread redraws the bar, so that it appears and its clock runs during a long step.
    """

    def __init__(self, is_enabled: bool) -> None:
        # Calls inside workers show no bar, since concurrent bars would overwrite each other.
        self._is_enabled = is_enabled and _is_stderr_interactive() and not is_inside_worker()
        self._start_time, self._lock, self._is_closed = monotonic(), RLock(), Event()
        self._bar: tqdm | None = None
        self._thread: Thread | None = None
        self._stage: Stage | None = None
        self._detail, self._label, self._task_count, self._completed_count = "", "", 0, 0

    def set_stage(self, stage: Stage | None, detail: str = "") -> None:
        """Show `stage` with the text `detail`. None keeps the current stage, if there is one."""
        if self._is_enabled and (stage or self._stage):
            with self._lock:
                self._stage, self._detail, self._label = stage or self._stage, detail, ""
                self._draw_bar()

    def start_map(self, label: str, task_count: int) -> ProgressCallback:
        """Show a map with `label` and `task_count`, and return the callback that advances it."""
        if not self._is_enabled:
            return ignore_progress
        with self._lock:
            self._label, self._task_count, self._completed_count = label, task_count, 0
            if self._bar is not None and self._stage is None:
                self._bar.initial = 0  # `reset` keeps it, which would make the rate negative.
                self._bar.set_description_str(label, refresh=False)
                self._bar.reset(task_count)
            self._draw_bar()
        return self._set_remaining_count

    def close(self) -> None:
        """Stop the thread, and erase the bar."""
        self._is_enabled = False
        self._is_closed.set()
        if self._thread is not None:
            self._thread.join()
        if self._bar is not None:
            self._bar.close()
            self._bar = None

    def _set_remaining_count(self, remaining_count: int) -> None:
        self._completed_count = self._task_count - remaining_count

    def _redraw_until_closed(self) -> None:
        while not self._is_closed.wait(POLL_SECONDS):
            with self._lock:
                self._draw_bar()

    def _draw_bar(self) -> None:
        """Start the thread and, after the delay, draw the bar. The caller holds the lock."""
        if self._thread is None:
            self._thread = Thread(
                target=self._redraw_until_closed, name="first_py progress", daemon=True
            )
            self._thread.start()
        elapsed_seconds = monotonic() - self._start_time
        if elapsed_seconds < DELAY_SECONDS:
            return
        if self._bar is None:
            self._bar = tqdm(
                desc=self._label if self._stage is None else "",
                total=self._task_count,
                initial=self._completed_count,
                unit="task",
                miniters=0,
                leave=False,
                bar_format=None if self._stage is None else "{desc}",
            )
        if self._stage is None:
            self._bar.update(self._completed_count - self._bar.n)
        else:
            self._bar.bar_format = "{desc}"
            self._bar.set_description_str(self._format_stage(self._stage, elapsed_seconds))

    def _format_stage(self, stage: Stage, elapsed_seconds: float) -> str:
        """Return the line for `stage`, with the current map and the time since the call began."""
        details, index = [self._detail], list(Stage).index(stage)
        if self._label and self._completed_count != self._task_count:
            total = f"/{self._task_count}" if self._completed_count < self._task_count else ""
            details.append(f"{self._label} {self._completed_count}{total}")
        return tqdm.format_meter(
            n=index + 0.5,
            total=len(Stage),
            elapsed=elapsed_seconds,
            prefix=stage.value,
            ascii=self._bar is not None and self._bar.ascii,
            bar_format=_STAGE_FORMAT,
            postfix=", ".join(filter(None, details)),
            stage=index + 1,
        )


def _is_stderr_interactive() -> bool:
    """Return whether `sys.stderr` is a terminal or a notebook's output stream."""
    stream = sys.stderr
    is_notebook = type(stream).__module__.startswith("ipykernel.")
    return is_notebook or (hasattr(stream, "isatty") and stream.isatty())
