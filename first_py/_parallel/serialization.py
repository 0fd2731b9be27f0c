"""Zero-copy pickling (protocol 5) of the object that the tasks of a map share."""

import io
import pickle
import weakref
from typing import Any

import cloudpickle
import numpy as np
from numpy.typing import NDArray

# The pickle stream, followed by the out-of-band buffer of each array.
type SerializedPayload = list[NDArray[np.uint8]]

# Numba compiles a separate specialization for arrays that are not aligned to this many bytes.
_ALIGNMENT_BYTES = 8

_object_by_stream_id: dict[int, Any] = {}


def serialize_payload(value: Any) -> SerializedPayload:
    """Serialize `value`, whose classes may be defined in a script or a notebook."""
    stream = io.BytesIO()
    buffers: list[pickle.PickleBuffer] = []
    _ArrayPickler(stream, protocol=5, buffer_callback=buffers.append).dump(value)
    views = [stream.getbuffer(), *(buffer.raw() for buffer in buffers)]
    return [np.frombuffer(view, np.uint8) for view in views]


def deserialize_payload(payload: SerializedPayload) -> Any:
    """Return the object in `payload`, on read-only views. It is cached while `payload` lives."""
    stream, *buffers = payload
    key = id(stream)
    if key not in _object_by_stream_id:
        views = [_align_buffer(buffer).data.toreadonly() for buffer in buffers]
        _object_by_stream_id[key] = pickle.loads(stream.data, buffers=views)
        weakref.finalize(stream, _object_by_stream_id.pop, key, None)
    return _object_by_stream_id[key]


def _align_buffer(buffer: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """Return `buffer`, or a copy if it is unaligned, as it may be inside a network message."""
    return buffer.copy() if buffer.ctypes.data % _ALIGNMENT_BYTES else buffer


class _ArrayPickler(cloudpickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        # NumPy would pickle memory maps and strided views in-band, which each worker would copy.
        if type(value) in (np.ndarray, np.memmap):
            contiguous = value if value.flags.forc else value.copy()
            return np.asarray(contiguous).__reduce_ex__(5)
        return super().reducer_override(value)
