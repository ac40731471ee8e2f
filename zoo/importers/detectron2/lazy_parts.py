"""Helpers for the parts of a lazy configuration. Each part is a class, under `_target_`, and its arguments."""

import warnings

from ...checkpoints.state_dicts import State
from ..configs.sections import Section
from ..configs.trees import Unknown
from .values import read_choice

TARGET = "_target_"


def read_part(parent: Section, key: str, *classes: str) -> Section:
    """Return the section under `key`, which must build one of these detectron2 classes."""
    section = parent.section(key)
    read_class(section, *classes)
    return section


def read_class(section: Section, *supported: str) -> str:
    """Return the name of the class that a section builds, and raise unless it is a supported one of detectron2."""
    # A dump records the shortest path to a class, which differs between releases.
    target = str(section.get(TARGET))
    name = target.rpartition(".")[2]
    is_built_in = target.startswith("detectron2.") and ".projects." not in target
    if name not in supported or not is_built_in:
        raise section.unsupported(TARGET, f"only detectron2's {' or '.join(supported)} is")
    return name


def read_norm(section: Section, key: str, choices: dict, default: str, state: State | None, prefix: str) -> str:
    """Read a norm's type. A dump cannot hold a lambda, so the tensors under `prefix` show what one built."""
    is_batch_norm = state is None or any(name.startswith(prefix) and name.endswith(".running_var") for name in state)
    if isinstance(section.values.get(key), Unknown) and is_batch_norm:
        section.ignore(key)
        warnings.warn(f"{section.path(key)} is code. It is taken as a batch norm with an eps of 1e-5.", stacklevel=2)
        return "batch"
    return read_choice(section, key, choices, default)
