"""The code that runs inside a pool process."""

import math
import os
import shutil
import signal
import threading
import uuid
from multiprocessing.connection import Connection, wait
from pathlib import Path
from typing import Any

from joblib.externals.loky import process_executor

from first_py._parallel.batches import run_batch
from first_py._parallel.cancellation import TaskFunction
from first_py._parallel.serialization import SerializedPayload, deserialize_payload
from first_py._parallel.shared_directory import (
    PAYLOAD_FILE_NAME,
    memory_map_payload,
    translate_write_error,
)

MONITOR_INTERVAL_SECONDS = 0.2
# If a worker is killed in the middle of a write to loky's pipe, the parent blocks forever.
# Results that do not fit in one atomic write go through a file.
MAX_PIPED_BYTES = 4000

_payload_by_directory: dict[Path, SerializedPayload] = {}


def initialize_worker(shutdown_pipe: Connection) -> None:
    """Set up a pool process, which exits once `shutdown_pipe` is written to or closed."""
    # A terminal sends SIGINT to every process. The parent decides which workers to terminate.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    # loky would count the pages of a large memory-mapped table as a leak, and restart the worker.
    process_executor._MAX_MEMORY_LEAK_SIZE = math.inf
    arguments = (shutdown_pipe, os.getppid())
    threading.Thread(target=_monitor_parent, args=arguments, daemon=True).start()


def run_pool_batch(function: TaskFunction, directory: Path, batch: list[Any]) -> bytes | Path:
    """Run `batch` on the payload in `directory`. Return the pickled results, or their file."""
    if directory not in _payload_by_directory:
        _payload_by_directory[directory] = memory_map_payload(directory)
    shared = deserialize_payload(_payload_by_directory[directory])
    # The parent cancels a batch by terminating its process.
    message = run_batch(function, shared, batch, is_cancelled=lambda: False)
    if len(message) <= MAX_PIPED_BYTES:
        return message
    path = directory / uuid.uuid4().hex
    with translate_write_error(len(message)):
        path.write_bytes(message)
    return path


def _monitor_parent(shutdown_pipe: Connection, parent_pid: int) -> None:
    """Exit once `shutdown_pipe` is readable or process `parent_pid` has died."""
    # A fork of the parent would hold the pipe open after the parent's death.
    while not wait([shutdown_pipe], MONITOR_INTERVAL_SECONDS) and os.getppid() == parent_pid:
        _unmap_deleted_payloads()
    os._exit(1)


def _unmap_deleted_payloads() -> None:
    """Release each payload whose file the parent has deleted."""
    for directory in list(_payload_by_directory):
        if not (directory / PAYLOAD_FILE_NAME).exists():
            del _payload_by_directory[directory]
            shutil.rmtree(directory, ignore_errors=True)  # Windows keeps a file while it is mapped.
