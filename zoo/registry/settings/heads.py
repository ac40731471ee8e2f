"""What a head declares besides its settings, and finding the heads."""

import importlib
import pkgutil
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from typing import ClassVar

from .regions import RegionSettings

# A head is one file there, of which only the declaration is imported here. That needs no torch.
_PACKAGE = importlib.import_module("...nn.heads", __package__)


@dataclass(frozen=True)
class HeadSettings(RegionSettings):
    """The base of `NameSettings` in zoo/nn/heads/name.py."""

    reads: ClassVar[tuple[str, ...]] = ()  # the outputs of earlier heads that it needs
    order: ClassVar[int] = 10  # heads run, and list their outputs, by this number and then by name
    needs_fp32_first_stage: ClassVar[bool] = False  # of a wide backbone in int8, where half of the error arises
    # Another head's settings are stored only if it is on or they were changed, so a new head changes no stored file.
    is_always_stored: ClassVar[bool] = False

    def __init_subclass__(cls) -> None:
        cls.name = cls.__module__.rpartition(".")[2]


class _Heads(Mapping[str, type[HeadSettings]]):
    """The settings of each kind of head, by its name and in order. They are found on first use."""

    def __getitem__(self, name: str) -> type[HeadSettings]:
        return _heads_in(*_PACKAGE.__path__)[name]

    def __iter__(self) -> Iterator[str]:
        return iter(_heads_in(*_PACKAGE.__path__))

    def __len__(self) -> int:
        return len(_heads_in(*_PACKAGE.__path__))


@cache
def _heads_in(*folders: str) -> dict[str, type[HeadSettings]]:
    found = []
    for file in pkgutil.iter_modules(folders):
        module = importlib.import_module(f".{file.name}", _PACKAGE.__name__)
        found.append(getattr(module, f"{file.name.capitalize()}Settings"))
    return {head.name: head for head in sorted(found, key=lambda head: (head.order, head.name))}


HEADS = _Heads()
