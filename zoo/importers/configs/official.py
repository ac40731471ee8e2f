"""The projects' official configurations, which users' files inherit from. `make peers` records them."""

import json
import lzma
from difflib import get_close_matches
from typing import Any

from ...errors import ZooError
from ...registry.catalogue import WEIGHTS
from .trees import USE_FULL_CONFIG

FOLDER = WEIGHTS / "configs"


def official_config(project: str, name: str) -> dict[str, Any]:
    """Return an official configuration, by its path in the project's `configs` folder."""
    compressed = (FOLDER / f"{project}.json.xz").read_bytes()
    trees = json.loads(lzma.decompress(compressed))
    if name not in trees:
        near = " or ".join(get_close_matches(name, trees, n=2))
        advice = f"Did you mean {near}?" if near else USE_FULL_CONFIG
        raise ZooError(f"That is not among the configurations of {project}'s R-CNNs. {advice}")
    return trees[name]
