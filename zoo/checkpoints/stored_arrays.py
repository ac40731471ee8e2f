"""Convert the pickled form of torch tensors and NumPy arrays to arrays."""

import re
from collections.abc import Callable
from typing import Any

import numpy as np

from .pickles import BadPickle, Call, Name, Reference

MAX_AXES = 8
MAX_SIZE = 2**40  # of a dimension, a stride or an offset
# torch's storage classes. NumPy lacks bfloat16, which is the upper half of a float32.
STORAGE_TYPES = {
    "torch.DoubleStorage": "<f8",
    "torch.FloatStorage": "<f4",
    "torch.HalfStorage": "<f2",
    "torch.BFloat16Storage": "<u2",
    "torch.LongStorage": "<i8",
    "torch.IntStorage": "<i4",
    "torch.ShortStorage": "<i2",
    "torch.CharStorage": "i1",
    "torch.ByteStorage": "u1",
    "torch.BoolStorage": "?",
}
TENSORS = ("torch._utils._rebuild_tensor", "torch._utils._rebuild_tensor_v2")
PARAMETERS = ("torch._utils._rebuild_parameter", "torch._utils._rebuild_parameter_with_state")
TENSOR_SUBCLASS = "torch._tensor._rebuild_from_type_v2"
NUMPY_ARRAYS = re.compile(r"numpy\._?core\.(multiarray\._reconstruct|numeric\._frombuffer)")

StorageReader = Callable[[Any], np.ndarray]  # from a tensor's first argument to the flat values that it is a view of


def is_array(value: Any) -> bool:
    if not isinstance(value, Call):
        return False
    return value.name in (*TENSORS, *PARAMETERS, TENSOR_SUBCLASS) or bool(NUMPY_ARRAYS.fullmatch(value.name))


def to_array(call: Call, read_storage: StorageReader) -> np.ndarray:
    """Convert a value for which `is_array` holds. Malformed arguments raise ValueError, TypeError or the like."""
    if NUMPY_ARRAYS.fullmatch(call.name):
        return _numpy_array(call)
    if call.name in PARAMETERS:
        call = call.arguments[0]
    if call.name == TENSOR_SUBCLASS:  # its arguments are the rebuilding function, the class, and that function's
        call = Call(call.arguments[0].text, call.arguments[2])
    if call.name not in TENSORS:
        raise BadPickle("it is a kind of tensor that is not supported")
    storage, offset, shape, strides = call.arguments[:4]
    values = read_storage(storage)
    (offset,) = _checked_sizes([offset])
    return _view(values, offset, _checked_sizes(shape), _checked_sizes(strides))


def parse_storage(reference: Any) -> tuple[str, str]:
    """Return the key and the NumPy dtype of a storage that is kept outside the pickle."""
    if not isinstance(reference, Reference):
        raise BadPickle("its values are not in the file")
    _, storage_class, key = reference.key[:3]
    name = storage_class.text.replace("torch.cuda.", "torch.") if isinstance(storage_class, Name) else ""
    if name not in STORAGE_TYPES or not isinstance(key, str):
        raise BadPickle(f"its values have the type {name[:80]}, which is not supported")
    return key, STORAGE_TYPES[name]


def decode_storage(content: bytes | bytearray, dtype: str) -> np.ndarray:
    """Convert a storage's bytes to a flat array, widening bfloat16 to float32."""
    values = np.frombuffer(content, dtype)
    if dtype == STORAGE_TYPES["torch.BFloat16Storage"]:
        return (values.astype(np.uint32) << 16).view(np.float32)
    return values


def _view(values: np.ndarray, offset: int, shape: list[int], strides: list[int]) -> np.ndarray:
    """View a flat storage as a tensor, with `offset` and `strides` in elements. NumPy checks that it stays inside."""
    byte_strides = [stride * values.itemsize for stride in strides]
    return np.ndarray(shape, values.dtype, values, offset * values.itemsize, byte_strides)


def _numpy_array(call: Call) -> np.ndarray:
    """Rebuild a pickled NumPy array, from the arguments of `_frombuffer` or the state given to `_reconstruct`."""
    if call.name.endswith("_frombuffer"):
        content, dtype, shape, order = call.arguments[:4]
    else:
        _, shape, dtype, is_fortran, content = call.state
        order = "F" if is_fortran is True else "C"
    if isinstance(content, Call) and content.name == "_codecs.encode":  # how Python 3 writes bytes in protocol 2
        content = content.arguments[0]
    if isinstance(content, Call) and content.name.endswith(".bytes") and not content.arguments:
        content = b""
    if isinstance(content, str):  # as Python 2 wrote them
        content = content.encode("latin1")
    code, byte_order = dtype.arguments[0], dtype.state[1]
    if not re.fullmatch(r"f[248]|[iu][1248]|b1", code) or byte_order not in ("<", ">", "|", "="):
        raise BadPickle("it is not an array of numbers")
    values = np.frombuffer(content, byte_order + code).astype(code, copy=False)
    return values.reshape(_checked_sizes(shape), order=order)


def _checked_sizes(sizes: Any) -> list[int]:
    if len(sizes) > MAX_AXES or not all(type(size) is int and 0 <= size < MAX_SIZE for size in sizes):
        raise BadPickle("its shape is impossible")
    return list(sizes)
