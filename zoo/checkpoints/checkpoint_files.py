"""Read a checkpoint into NumPy arrays, without torch: safetensors, `.pth` (zip or legacy format) and `.pkl`."""

import io
import warnings
import zipfile
import zlib
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np

from ..errors import ZooError, first_line
from ..files import PathLike
from ..formats import CHECKPOINT_FORMATS, format_of
from ..registry.metadata import Metadata
from .headers import read_checkpoint_metadata
from .pickles import BadPickle, Call, Reference, read_pickle
from .state_dict_search import STATE_DICT_KEYS, detector_prefixes, extract_detector, strip_wrappers
from .stored_arrays import STORAGE_TYPES, StorageReader, decode_storage, is_array, parse_storage, to_array

Tensors = dict[str, np.ndarray]

MAX_FILE_BYTES = 16_000_000_000  # with an optimiser's state
MAX_TENSOR_BYTES = 4_000_000_000  # an ONNX file holds half of that
MAX_EXPANSION = 8  # tensor bytes per file byte. Trained weights hardly compress, and are seldom shared.
MIN_TENSOR_LIMIT = 10_000_000  # even the smallest file may expand to this many bytes
MAX_KEY_LENGTH = 1000
MAX_NESTING = 8
LEGACY_MAGIC = 0x1950A86A20F9469CFC6C
SAFETENSORS_TYPES = {
    "F64": "<f8",
    "F32": "<f4",
    "F16": "<f2",
    "BF16": STORAGE_TYPES["torch.BFloat16Storage"],
    "I64": "<i8",
    "I32": "<i4",
    "I16": "<i2",
    "I8": "i1",
    "U8": "u1",
    "BOOL": "?",
}
# What a value of the wrong type or size raises, here or in NumPy and zipfile.
DAMAGE_ERRORS = (BadPickle, ValueError, TypeError, LookupError, AttributeError, OverflowError, EOFError)
ZIP_ERRORS = (zipfile.BadZipFile, zlib.error, NotImplementedError, RuntimeError, OSError)


class Checkpoint(NamedTuple):
    tensors: Tensors  # under the detector's own keys, without a wrapper's prefix
    metadata: Metadata | None = None  # our metadata, if this package wrote the file
    meta: Any = None  # mmdetection's `meta` entry, as plain data


def read_checkpoint_file(path: PathLike, key: str | None = None) -> Checkpoint:
    """Read one detector's state dict, skipping everything else, such as an optimiser's state.

    `key` selects the detector in a file that holds several, such as "model_ema".
    """
    format = format_of(path)
    if format not in CHECKPOINT_FORMATS:
        raise ZooError(f"{path}: an exported {format} file, not a checkpoint. Run it with Predictor or `predict`.")
    file_size = Path(path).stat().st_size
    if file_size > MAX_FILE_BYTES:
        raise ZooError(f"{path}: over the limit of {MAX_FILE_BYTES // 10**9} GB for a checkpoint.")
    if format == "safetensors":
        metadata = read_checkpoint_metadata(path)
        tensors = _read_safetensors(Path(path))
        return Checkpoint(_select_detector(tensors, path, key) or tensors, metadata)

    limit = min(MAX_TENSOR_BYTES, max(MIN_TENSOR_LIMIT, MAX_EXPANSION * file_size))
    with Path(path).open("rb") as file, _reporting_damage(path, "the checkpoint is damaged or cut short"):
        is_zip = file.read(2) == b"PK"
        file.seek(0)
        content, read_storage = _open_zip(file, limit) if is_zip else _open_pickles(file, file_size)
        pickled_tensors = _select_detector(_collect_tensors(content), path, key)
        if not pickled_tensors:
            pickled_tensors = _find_state_dict(content, path)
        tensors = {}
        total_bytes = 0
        for name, pickled in pickled_tensors.items():
            with _reporting_damage(path, f"the tensor {name[:200]!r} is damaged or cut short"):
                tensors[name] = to_array(pickled, read_storage)
            total_bytes += tensors[name].nbytes
            if total_bytes > limit:
                raise ZooError(
                    f"{path}: its tensors are over the limit of {limit // 10**6} MB for a file of this size."
                )
        return Checkpoint(tensors, meta=as_dict(content).get("meta"))


def as_dict(value: Any) -> dict[str, Any]:
    """Return the items of a pickled dict of any class, or an empty dict for any other value."""
    if not isinstance(value, Call):
        return value if isinstance(value, dict) else {}
    if value.name != "collections.OrderedDict" or not value.arguments:
        return value.items
    # Python 2 pickled an OrderedDict as a call with a list of pairs.
    pairs = value.arguments[0] if isinstance(value.arguments[0], list) else []
    items = {}
    for pair in pairs:
        if isinstance(pair, list) and pair and isinstance(pair[0], str):
            items[pair[0]] = pair[-1]
    return items


@contextmanager
def _reporting_damage(path: PathLike, fault: str) -> Iterator[None]:
    """Convert the errors that a damaged file causes in the block to a ZooError that names the file and `fault`."""
    try:
        yield
    except ZooError:
        raise
    except (*DAMAGE_ERRORS, *ZIP_ERRORS) as error:
        raise ZooError(f"{path}: {fault}: {first_line(error)}.") from None


def _collect_tensors(content: Any) -> dict[str, Call]:
    """Flatten nested dicts into one dict of tensors, joining their keys with dots."""
    tensors = {}
    seen = set()
    queue = deque([("", content, 0)])
    while queue:
        prefix, container, depth = queue.popleft()
        if id(container) in seen or depth >= MAX_NESTING:
            continue
        seen.add(id(container))
        items = as_dict(container)
        is_state_dict = bool(detector_prefixes(items))  # a dict nested in a state dict is not part of it
        for key, value in items.items():
            if len(prefix) + len(key) > MAX_KEY_LENGTH:
                continue
            if is_array(value):
                tensors[prefix + key] = value
            elif as_dict(value) and not is_state_dict:
                queue.append((f"{prefix}{key}.", value, depth + 1))
    return tensors


def _select_detector(tensors: dict[str, Any], path: PathLike, key: str | None) -> dict[str, Any]:
    """Return the tensors of the detector under `key`, or of the main one. The result is empty if there is none."""
    tensors = {strip_wrappers(name): value for name, value in tensors.items()}
    prefixes = detector_prefixes(tensors)
    detector_keys = [prefix.removesuffix(".") for prefix in prefixes]
    if key is not None:
        matching = [prefix for prefix in prefixes if prefix == key or prefix.startswith(f"{key}.")]
        if not matching:
            raise ZooError(f"{path}: holds no detector under {key!r}. Its detectors' keys are {detector_keys}.")
        return extract_detector(tensors, matching[0], prefixes)
    if not prefixes:
        return {}

    if len(prefixes) > 1:
        alternatives = " or ".join(f"{path}#{other}" for other in detector_keys[1:])
        warnings.warn(
            f"{path} holds {len(prefixes)} detectors, and the one under {detector_keys[0]!r} is taken. "
            f"For another, name the file as {alternatives}",
            stacklevel=2,
        )
    elif skipped := [name for name in tensors if _is_wrapper_layer(name, prefixes[0])]:
        examples = ", ".join(skipped[:3])
        warnings.warn(f"{path}: only the detector is loaded, and not {examples} beside it.", stacklevel=2)
    return extract_detector(tensors, prefixes[0], prefixes)


def _is_wrapper_layer(name: str, prefix: str) -> bool:
    """Return whether a tensor is a weight, mean or std of a module that wraps the detector at `prefix`."""
    return not name.startswith(prefix) and name.rpartition(".")[2] in ("weight", "mean", "std")


def _find_state_dict(content: Any, path: PathLike) -> dict[str, Call]:
    """Return the state dict of a file that holds no detector, so that a later error can describe its tensors."""
    for _ in range(MAX_NESTING):
        wrapper = next((key for key in STATE_DICT_KEYS if key in as_dict(content)), None)
        if wrapper is None:
            break
        content = as_dict(content)[wrapper]
    else:
        raise ZooError(f"{path}: its {wrapper!r} holds itself, or is nested more than {MAX_NESTING} deep.")
    items = as_dict(content)
    is_pickled_object = isinstance(content, Call) and not items and not is_array(content)
    if is_pickled_object:
        raise ZooError(
            f"{path}: holds pickled objects, such as a whole model, and loading those could run code. If you trust it, "
            "convert it where it was made, in a way that keeps its anchors and other settings: "
            'zoo.save_model(torch.load(PATH, weights_only=False), "model.safetensors")'
        )
    if "blobs" in items:
        raise ZooError(f"{path}: a Caffe2 checkpoint of the first Detectron, which is not supported.")
    tensors = {key: value for key, value in items.items() if is_array(value)}
    if not tensors:
        raise ZooError(f"{path}: holds no state dict, bare or under one of {', '.join(STATE_DICT_KEYS)}.")
    return tensors


def _open_zip(file: IO[bytes], limit: int) -> tuple[Any, StorageReader]:
    """Open the format of torch.save since 1.6: a zip file with one pickle, and an entry for each storage.

    Return the unpickled content, and a function that reads a storage on demand. At most `limit` bytes are unpacked.
    """
    archive = zipfile.ZipFile(file)
    entries = {entry.filename.partition("/")[2]: entry for entry in archive.infolist()}
    if "data.pkl" not in entries:
        raise BadPickle("it is a zip file that torch.save did not write. If it holds a checkpoint, unpack it first")
    unpacked = 0

    def read(name: str) -> bytes:
        nonlocal unpacked
        entry = entries[name]
        unpacked += entry.file_size
        if unpacked > limit:
            raise BadPickle(f"unpacked, it is over the limit of {limit // 10**6} MB for a file of this size")
        # torch can be told to skip the checksum, and zipfile verifies one whenever the attribute exists.
        if getattr(entry, "CRC", None) == 0:
            del entry.CRC
        with archive.open(entry) as stream:
            return stream.read(entry.file_size)

    @cache
    def read_once(key: str, dtype: str) -> np.ndarray:
        return decode_storage(read(f"data/{key}"), dtype)

    def read_storage(storage: Any) -> np.ndarray:
        return read_once(*parse_storage(storage))

    if "byteorder" in entries and read("byteorder") != b"little":
        raise BadPickle("it was written on a big-endian machine")
    pickle = read("data.pkl")
    return read_pickle(io.BytesIO(pickle), len(pickle)), read_storage


def _open_pickles(file: IO[bytes], size: int) -> tuple[Any, StorageReader]:
    """Open a plain pickle, or torch's legacy format: five pickles, then each storage after its element count."""
    content = read_pickle(file, size)
    if type(content) is not int or content != LEGACY_MAGIC:  # a plain pickle
        return content, cache(_storage_in_pickle)
    references: list[Reference] = []
    _version, _machine, content, keys = (read_pickle(file, size, references) for _ in range(4))
    dtypes = dict(parse_storage(reference) for reference in references if reference.key[0] == "storage")
    spans = {}
    for key in keys:
        if not isinstance(key, str) or key not in dtypes:
            raise BadPickle("it lists a storage that nothing uses")
        header = file.read(8)
        num_elements = int.from_bytes(header, "little")
        length = num_elements * np.dtype(dtypes[key]).itemsize
        if len(header) < 8 or file.tell() + length > size:
            raise BadPickle("it ends before its last tensor")
        spans[key] = file.tell(), length
        file.seek(length, io.SEEK_CUR)

    @cache
    def read_once(key: str, dtype: str) -> np.ndarray:
        start, length = spans[key]
        file.seek(start)
        return decode_storage(file.read(length), dtype)

    def read_storage(storage: Any) -> np.ndarray:
        return read_once(*parse_storage(storage))

    return content, read_storage


def _storage_in_pickle(storage: Call) -> np.ndarray:
    # `pickle.dump` writes each storage as a small legacy file of its own.
    if storage.name != "torch.storage._load_from_bytes":
        raise BadPickle("its values are not in the file")
    content = storage.arguments[0]
    if isinstance(content, Call):  # protocol 2 writes bytes as text
        content = content.arguments[0].encode("latin1")
    reference, read_storage = _open_pickles(io.BytesIO(content), len(content))
    parse_storage(reference)  # raises for anything but a reference, so that files cannot nest further
    return read_storage(reference)


def _read_safetensors(path: Path) -> Tensors:
    # The library's NumPy loader has no bfloat16.
    import safetensors

    tensors = {}
    for key, stored in safetensors.deserialize(path.read_bytes()):
        if stored["dtype"] not in SAFETENSORS_TYPES:
            raise ZooError(f"{path}: the tensor {key!r} has the type {stored['dtype']}, which is not supported.")
        values = decode_storage(stored["data"], SAFETENSORS_TYPES[stored["dtype"]])
        tensors[key] = values.reshape(stored["shape"])
    return tensors
