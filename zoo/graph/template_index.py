"""The graph templates that are bundled with the package, and which of them fits a model."""

import json
import lzma
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from ..errors import ZooError
from ..files import sha256
from ..registry.catalogue import WEIGHTS
from ..registry.spec import Spec
from .template_settings import fixed_settings

GRAPHS = WEIGHTS / "graphs"


@dataclass(frozen=True)
class Template:
    """`weights/graphs/NAME.json`, which describes the graph beside it."""

    name: str
    spec: Spec  # of the model that was captured
    sha256: str
    validated: dict[str, dict[str, Any]]  # for each family, the metadata of a file that was built from it and validated

    @property
    def path(self) -> Path:
        return GRAPHS / f"{self.name}.onnx.xz"

    def serves(self, spec: Spec) -> bool:
        if spec.family not in self.validated:  # it may have a head that this template has no settings for
            return False
        return fixed_settings(spec, spec.heads) == fixed_settings(self.spec, spec.heads)

    def content(self) -> bytes:
        """Return the serialised ONNX graph, after verifying its checksum."""
        if not self.path.is_file() or sha256(self.path) != self.sha256:
            raise ZooError(f"{self.path}: the bundled file is missing or fails its checksum. Install rcnn-zoo again.")
        return lzma.decompress(self.path.read_bytes())


@cache
def templates() -> list[Template]:
    bundled = []
    for path in sorted(GRAPHS.glob("*.json")):
        entry = json.loads(path.read_bytes())
        bundled.append(Template(path.stem, Spec.from_dict(entry["spec"]), entry["sha256"], entry["validated"]))
    return bundled


def template_for(spec: Spec) -> Template | None:
    return next((template for template in templates() if template.serves(spec)), None)
