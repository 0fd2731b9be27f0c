"""The temporary directory through which a call and its pool workers exchange data."""

import errno
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import joblib
import numpy as np
from joblib.externals.loky.backend import resource_tracker

from first_py._parallel.serialization import SerializedPayload

PAYLOAD_FILE_NAME = "payload"


@contextmanager
def translate_write_error(byte_count: int) -> Iterator[None]:
    """Add advice to an OSError from writing `byte_count` bytes to the temporary directory."""
    try:
        yield
    except OSError as error:
        raise OSError(
            error.errno,
            f"Cannot write {byte_count / 1e6:,.1f} MB for the worker processes to the temporary "
            f"directory {tempfile.tempdir} ({error.strerror}). Set TMPDIR to a writable directory "
            'with more free space, or pass backend="threads", which needs no file.',
        ) from error


def write_payload(payload: SerializedPayload, cleanup: ExitStack) -> Path:
    """Write `payload` to a new private directory, which `cleanup` deletes, and return its path."""
    byte_count = sum(map(len, payload))
    with translate_write_error(byte_count), ExitStack() as rollback:
        directory = Path(tempfile.mkdtemp(prefix="first_py-"))
        # loky's resource tracker deletes the directory if this process is killed.
        resource_tracker.register(str(directory), "folder")
        rollback.callback(resource_tracker.unregister, str(directory), "folder")
        rollback.callback(shutil.rmtree, directory, ignore_errors=True)
        if shutil.disk_usage(directory).free < byte_count:  # Fail without filling a shared disk.
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        # On a full disk a plain write raises OSError, while one through a memory map would crash.
        joblib.dump(payload, directory / PAYLOAD_FILE_NAME)
        cleanup.push(rollback.pop_all())
    return directory


def memory_map_payload(directory: Path) -> SerializedPayload:
    """Return the payload in `directory`, as read-only views of its file."""
    return list(map(np.asarray, joblib.load(directory / PAYLOAD_FILE_NAME, mmap_mode="r")))
