"""The base class of a head's settings, and the discovery of the heads."""

import importlib
import pkgutil
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any, ClassVar

from .regions import RegionSettings

# A head is one file there, of which only the declaration is imported here. That needs no torch.
_PACKAGE = importlib.import_module("...nn.heads", __package__)


@dataclass(frozen=True)
class HeadSettings(RegionSettings):
    """The base class of `NameSettings` in zoo/nn/heads/name.py.

    A subclass declares the head's settings as fields, and overrides `outputs`. It must not import torch. The head takes
    its name from its file. Every head inherits the settings of its RoIAlign, such as `NAME_pool_size`.

    Attributes:
        title: The head's name in sentences. By default it is its name with a capital.
        reads: The names of the earlier heads' outputs that this head needs.
        order: Heads run, and list their outputs, by this number and then by name.
        implies: Pairs of a keyword and a value, for the model's other settings that this head fixes.
        hub_task: The task under which the Hugging Face Hub files a model. The first head that has one decides.
        reads_every_level: Whether it needs the whole pyramid, so that tuning may skip no level.
        is_trainable: Whether the head has a loss.
        has_edge_form: Whether it keeps to the operations of the target edge.
        needs_fp32_first_stage: Whether int8 must leave a wide backbone's first stage in fp32. Half of the
            quantisation error arises there.
        is_always_stored: Whether files always store these settings. Otherwise they do so only if the head is in use or
            its settings were changed, so that adding a head changes no stored file.

    Raises:
        ZooError: If a value does not fit its field's type or range.

    Example:
        ```python
        # zoo/nn/heads/colour.py
        from dataclasses import dataclass

        from zoo.registry.settings import HeadSettings, setting


        @dataclass(frozen=True)
        class ColourSettings(HeadSettings):
            hidden: int = setting(64, "colour_hidden")

            @property
            def outputs(self):
                from zoo.registry.outputs import Output

                return [Output("colour", (3,))]
        ```
    """

    title: ClassVar[str]
    reads: ClassVar[tuple[str, ...]] = ()
    order: ClassVar[int] = 10
    implies: ClassVar[tuple[tuple[str, Any], ...]] = ()
    hub_task: ClassVar[str] = ""
    reads_every_level: ClassVar[bool] = False
    is_trainable: ClassVar[bool] = True
    has_edge_form: ClassVar[bool] = True
    needs_fp32_first_stage: ClassVar[bool] = False
    is_always_stored: ClassVar[bool] = False

    def __init_subclass__(cls) -> None:
        cls.name = cls.__module__.rpartition(".")[2]
        cls.title = vars(cls).get("title", cls.name.capitalize())

    def check(self, spec: Any) -> None:
        """Check that the head fits a model that has it. By default it fits any.

        Args:
            spec: The `Spec` of the whole model.

        Raises:
            ZooError: If it does not fit.
        """


class _Heads(Mapping[str, type[HeadSettings]]):
    """The settings class of each head, by its name and in running order. They are discovered on first use."""

    def __getitem__(self, name: str) -> type[HeadSettings]:
        return _heads_in(*_PACKAGE.__path__)[name]

    def __iter__(self) -> Iterator[str]:
        return iter(_heads_in(*_PACKAGE.__path__))

    def __len__(self) -> int:
        return len(_heads_in(*_PACKAGE.__path__))


@cache
def _heads_in(*folders: str) -> dict[str, type[HeadSettings]]:
    heads = []
    for file in pkgutil.iter_modules(folders):
        module = importlib.import_module(f".{file.name}", _PACKAGE.__name__)
        heads.append(getattr(module, f"{file.name.capitalize()}Settings"))
    heads.sort(key=lambda head: (head.order, head.name))
    return {head.name: head for head in heads}


HEADS = _Heads()
