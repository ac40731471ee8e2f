"""Reading a file of weights into arrays, without torch: safetensors, `.pth` in its zip and legacy forms, and `.pkl`."""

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
from ..registry.card import Card
from .headers import read_card
from .pickles import BadPickle, Call, Reference, read_pickle
from .state_dict_search import USUAL_KEYS, detector_prefixes, under_prefix, without_wrappers
from .stored_arrays import STORAGE_TYPES, StorageReader, flat_values, is_array, storage_of, to_array

Tensors = dict[str, np.ndarray]

MAX_FILE_BYTES = 16_000_000_000  # with an optimiser's state
MAX_TENSOR_BYTES = 4_000_000_000  # an ONNX file holds half of that
MAX_GROWTH = 8  # the tensors' size over the file's. Trained weights hardly compress, and are seldom shared.
SMALL_FILE_BYTES = 10_000_000
MAX_KEY = 1000
MAX_WRAPPING = 8
LEGACY_MAGIC = 0x1950A86A20F9469CFC6C
SAFETENSORS_TYPES = {"F64": "<f8", "F32": "<f4", "F16": "<f2", "BF16": STORAGE_TYPES["torch.BFloat16Storage"]}
SAFETENSORS_TYPES |= {"I64": "<i8", "I32": "<i4", "I16": "<i2", "I8": "i1", "U8": "u1", "BOOL": "?"}
# What a value of the wrong kind or size raises, here or in NumPy and zipfile.
SIGNS_OF_DAMAGE = (BadPickle, ValueError, TypeError, LookupError, AttributeError, OverflowError, EOFError)
SIGNS_OF_DAMAGED_ZIP = (zipfile.BadZipFile, zlib.error, NotImplementedError, RuntimeError, OSError)


class Checkpoint(NamedTuple):
    tensors: Tensors  # under the detector's own keys, without a wrapper's prefix
    card: Card | None = None  # if it is one of ours
    meta: Any = None  # mmdetection's notes beside the tensors, as plain data


def read_checkpoint_file(path: PathLike, key: str | None = None) -> Checkpoint:
    """Reads one detector's tensors. `key` chooses among several. All else, such as an optimiser's state, is skipped."""
    format = format_of(path)
    if format not in CHECKPOINT_FORMATS:
        raise ZooError(f"{path}: an exported {format} file, not a checkpoint. Run it with Predictor or `predict`.")
    size = Path(path).stat().st_size
    if size > MAX_FILE_BYTES:
        raise ZooError(f"{path}: over the limit of {MAX_FILE_BYTES // 10**9} GB for a checkpoint.")
    if format == "safetensors":
        card = read_card(path)
        tensors = _safetensors(Path(path))
        return Checkpoint(_one_detector(tensors, path, key) or tensors, card)

    limit = min(MAX_TENSOR_BYTES, max(SMALL_FILE_BYTES, MAX_GROWTH * size))
    with Path(path).open("rb") as file, _naming(path, "the checkpoint is damaged or cut short"):
        is_zip = file.read(2) == b"PK"
        file.seek(0)
        content, read_storage = _open_zip(file, limit) if is_zip else _open_pickles(file, size)
        tensors = {}
        total = 0
        for name, call in (_one_detector(_every_tensor(content), path, key) or _state_dict(content, path)).items():
            with _naming(path, f"the tensor {name[:200]!r} is damaged or cut short"):
                tensors[name] = to_array(call, read_storage)
            total += tensors[name].nbytes
            if total > limit:
                raise ZooError(
                    f"{path}: its tensors are over the limit of {limit // 10**6} MB for a file of this size."
                )
        return Checkpoint(tensors, meta=as_dict(content).get("meta"))


def as_dict(value: Any) -> dict[str, Any]:
    """Gives the items of a pickled dict of any class, and none for anything else."""
    if isinstance(value, Call):
        if value.name == "collections.OrderedDict" and value.arguments:  # Python 2 passed it a list of pairs
            pairs = value.arguments[0] if isinstance(value.arguments[0], list) else []
            return {pair[0]: pair[-1] for pair in pairs if isinstance(pair, list) and pair and isinstance(pair[0], str)}
        return value.items
    return value if isinstance(value, dict) else {}


@contextmanager
def _naming(path: PathLike, fault: str) -> Iterator[None]:
    try:
        yield
    except ZooError:
        raise
    except (*SIGNS_OF_DAMAGE, *SIGNS_OF_DAMAGED_ZIP) as error:
        raise ZooError(f"{path}: {fault}: {first_line(error)}.") from None


def _every_tensor(content: Any) -> dict[str, Call]:
    """Gives the tensors in nested dicts, each under the keys that lead to it, joined by dots."""
    tensors = {}
    seen = set()
    waiting = deque([("", content, 0)])
    while waiting:
        prefix, holder, depth = waiting.popleft()
        if id(holder) in seen or depth >= MAX_WRAPPING:
            continue
        seen.add(id(holder))
        is_state_dict = bool(detector_prefixes(as_dict(holder)))  # then a dict among its tensors is no part of it
        for key, value in as_dict(holder).items():
            if len(prefix) + len(key) > MAX_KEY:
                continue
            if is_array(value):
                tensors[prefix + key] = value
            elif as_dict(value) and not is_state_dict:
                waiting.append((f"{prefix}{key}.", value, depth + 1))
    return tensors


def _one_detector(tensors: dict[str, Any], path: PathLike, key: str | None) -> dict[str, Any]:
    """Gives the tensors of the detector that `key` names, or of the plainest one. Gives none if there is none."""
    tensors = {without_wrappers(name): value for name, value in tensors.items()}
    prefixes = detector_prefixes(tensors)
    titles = [prefix.removesuffix(".") for prefix in prefixes]
    if key is not None:
        chosen = [prefix for prefix in prefixes if prefix == key or prefix.startswith(f"{key}.")]
        if not chosen:
            raise ZooError(f"{path}: holds no detector under {key!r}. Its detectors' keys are {titles}.")
        return under_prefix(tensors, chosen[0], prefixes)
    if not prefixes:
        return {}
    if len(prefixes) > 1:
        others = " or ".join(f"{path}#{title}" for title in titles[1:])
        note = f"{path} holds {len(titles)} detectors, and the one under {titles[0]!r} is taken."
        warnings.warn(f"{note} For another, name the file as {others}", stacklevel=2)
    elif beside := [name for name in tensors if _is_layer_beside(name, prefixes[0])]:
        warnings.warn(f"{path}: only the detector is loaded, and not {', '.join(beside[:3])} beside it.", stacklevel=2)
    return under_prefix(tensors, prefixes[0], prefixes)


def _is_layer_beside(name: str, prefix: str) -> bool:
    """Tells whether a tensor is a layer's weight, or a normalisation, of a module that wraps the detector."""
    return not name.startswith(prefix) and name.rpartition(".")[2] in ("weight", "mean", "std")


def _state_dict(content: Any, path: PathLike) -> dict[str, Call]:
    """Gives the tensors of a file in which no detector is found, so that a later error can say what they are."""
    for _ in range(MAX_WRAPPING):
        wrapper = next((key for key in USUAL_KEYS if key in as_dict(content)), None)
        if wrapper is None:
            break
        content = as_dict(content)[wrapper]
    else:
        raise ZooError(f"{path}: its {wrapper!r} holds itself, or is nested more than {MAX_WRAPPING} deep.")
    items = as_dict(content)
    if isinstance(content, Call) and not items and not is_array(content):
        raise ZooError(
            f"{path}: holds pickled objects, such as a whole model, and loading those could run code. If you trust it, "
            "convert it where it was made, in a way that keeps its anchors and other settings: "
            'zoo.save_model(torch.load(PATH, weights_only=False), "model.safetensors")'
        )
    if "blobs" in items:
        raise ZooError(f"{path}: a Caffe2 checkpoint of the first Detectron, which is not supported.")
    tensors = {key: value for key, value in items.items() if is_array(value)}
    if not tensors:
        raise ZooError(f"{path}: holds no state dict, bare or under one of {', '.join(USUAL_KEYS)}.")
    return tensors


def _open_zip(file: IO[bytes], limit: int) -> tuple[Any, StorageReader]:
    """Opens what torch.save has written since 1.6: one pickle, and an entry for each storage."""
    archive = zipfile.ZipFile(file)
    entries = {entry.filename.partition("/")[2]: entry for entry in archive.infolist()}
    if "data.pkl" not in entries:
        raise BadPickle("it is a zip file that torch.save did not write. If it holds a checkpoint, unpack it first")
    unpacked = 0

    def read(name: str) -> bytes:
        nonlocal unpacked
        unpacked += entries[name].file_size
        if unpacked > limit:
            raise BadPickle(f"unpacked, it is over the limit of {limit // 10**6} MB for a file of this size")
        if (
            getattr(entries[name], "CRC", None) == 0
        ):  # torch can be told to leave it out, and zipfile checks one if it is there
            del entries[name].CRC
        with archive.open(entries[name]) as entry:
            return entry.read(entries[name].file_size)

    if "byteorder" in entries and read("byteorder") != b"little":
        raise BadPickle("it was written on a big-endian machine")
    read_once = cache(lambda key, dtype: flat_values(read(f"data/{key}"), dtype))
    pickle = read("data.pkl")
    return read_pickle(io.BytesIO(pickle), len(pickle)), lambda storage: read_once(*storage_of(storage))


def _open_pickles(file: IO[bytes], size: int) -> tuple[Any, StorageReader]:
    """Opens a plain pickle, or torch's legacy form: five pickles, then each storage after its count of values."""
    content = read_pickle(file, size)
    if type(content) is not int or content != LEGACY_MAGIC:
        return content, cache(_storage_in_pickle)
    references: list[Reference] = []
    _version, _machine, content, keys = (read_pickle(file, size, references) for _ in range(4))
    types = dict(storage_of(each) for each in references if each.key[0] == "storage")
    places = {}
    for key in keys:
        if not isinstance(key, str) or key not in types:
            raise BadPickle("it lists a storage that nothing uses")
        count = file.read(8)
        length = int.from_bytes(count, "little") * np.dtype(types[key]).itemsize
        if len(count) < 8 or file.tell() + length > size:
            raise BadPickle("it ends before its last tensor")
        places[key] = file.tell(), length
        file.seek(length, io.SEEK_CUR)

    @cache
    def read_once(key: str, dtype: str) -> np.ndarray:
        start, length = places[key]
        file.seek(start)
        return flat_values(file.read(length), dtype)

    def read_storage(storage: Any) -> np.ndarray:
        return read_once(*storage_of(storage))

    return content, read_storage


def _storage_in_pickle(storage: Call) -> np.ndarray:
    # `pickle.dump` writes each storage as a small legacy file of its own.
    if storage.name != "torch.storage._load_from_bytes":
        raise BadPickle("its values are not in the file")
    content = storage.arguments[0]
    if isinstance(content, Call):  # protocol 2 writes bytes as text
        content = content.arguments[0].encode("latin1")
    reference, read_storage = _open_pickles(io.BytesIO(content), len(content))
    storage_of(reference)  # so that it nests no further
    return read_storage(reference)


def _safetensors(path: Path) -> Tensors:
    # The library's NumPy loader has no bfloat16.
    import safetensors

    tensors = {}
    for key, stored in safetensors.deserialize(path.read_bytes()):
        if stored["dtype"] not in SAFETENSORS_TYPES:
            raise ZooError(f"{path}: the tensor {key!r} has the type {stored['dtype']}, which is not supported.")
        tensors[key] = flat_values(stored["data"], SAFETENSORS_TYPES[stored["dtype"]]).reshape(stored["shape"])
    return tensors
