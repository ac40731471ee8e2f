"""Write safetensors files from NumPy arrays or torch tensors, without importing torch."""

import json

import safetensors.numpy

from ..files import PathLike, write_bytes
from ..registry.documents import KEY
from ..registry.metadata import Metadata
from ..registry.state_hash import as_array, state_hash
from .state_dicts import State


def write_checkpoint(path: PathLike, state: State, metadata: Metadata) -> None:
    """Write a checkpoint. It states the run's AP only if that was measured with these weights and settings."""
    if metadata.run and metadata.run.ap:
        metadata = metadata.for_weights(state_hash(state))
    write_tensors(path, state, {KEY: json.dumps(metadata.to_dict())})


def write_tensors(path: PathLike, state: State, metadata: dict[str, str]) -> None:
    """Write a safetensors file, with the strings of `metadata` in its header."""
    arrays = {key: as_array(value) for key, value in state.items()}
    write_bytes(path, safetensors.numpy.save(arrays, metadata))
