"""What the parts of a lazy configuration share. Each is a class, under `_target_`, and its arguments."""

import warnings

from ...checkpoints.state_dicts import State
from ..configs.sections import Section
from ..configs.trees import Unknown
from .values import chosen

TARGET = "_target_"


def part(parent: Section, key: str, *classes: str) -> Section:
    section = parent.section(key)
    class_of(section, *classes)
    return section


def class_of(section: Section, *supported: str) -> str:
    # A dump gives the shortest path to a class, which differs between releases.
    target = str(section.get(TARGET))
    name = target.rpartition(".")[2]
    if name not in supported or not target.startswith("detectron2.") or ".projects." in target:
        raise section.refusal(TARGET, f"only detectron2's {' or '.join(supported)} is")
    return name


def norm_of(section: Section, key: str, meanings: dict, default: str, state: State | None, prefix: str) -> str:
    """Reads a norm. A dump cannot hold a lambda, so the tensors under `prefix` show what one stands for."""
    is_batch_norm = state is None or any(name.startswith(prefix) and name.endswith(".running_var") for name in state)
    if isinstance(section.values.get(key), Unknown) and is_batch_norm:
        section.ignore(key)
        warnings.warn(f"{section.path(key)} is code. It is taken as a batch norm with an eps of 1e-5.", stacklevel=2)
        return "batch"
    return chosen(section, key, meanings, default)
