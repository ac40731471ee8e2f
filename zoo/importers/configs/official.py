"""The values of the projects' own configurations, on which users' files build. `make peers` records them."""

import json
import lzma
from difflib import get_close_matches
from typing import Any

from ...errors import ZooError
from ...registry.catalogue import WEIGHTS

FOLDER = WEIGHTS / "configs"


def official_config(project: str, name: str) -> dict[str, Any]:
    """Gives the tree of a file, by its path in the project's folder `configs`."""
    trees = json.loads(lzma.decompress((FOLDER / f"{project}.json.xz").read_bytes()))
    if name not in trees:
        near = " or ".join(get_close_matches(name, trees, n=2))
        advice = f"Did you mean {near}?" if near else "Give the whole dump that training wrote."
        raise ZooError(f"That is not among the configurations of {project}'s R-CNNs. {advice}")
    return trees[name]
