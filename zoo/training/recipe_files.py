"""Recipes as users write them: a YAML file, and keywords that take precedence over it."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from ..errors import ZooError, unknown
from ..files import PathLike, write_bytes
from ..registry.spec import check_keywords, setting_types
from ..text_files import read_yaml
from .recipe import KEYS, Recipe, parse_value

VERSION = 1
FIRST_LINE = "# What this run used. Copy it, change it, and pass it to a new run with --recipe.\n"
# What the key `augment` stands for.
AUGMENTATIONS: dict[str, dict[str, Any]] = {
    "photos": {"vertical_flip": False, "quarter_turns": False},
    "aerial": {"vertical_flip": True, "quarter_turns": True},
    "none": {
        "flip": False,
        "vertical_flip": False,
        "quarter_turns": False,
        "zoom": 1,
        "stretch": 1,
        "start_scale": 1,
        "crop": 0,
        "rotate": 0,
        "colour": 0,
        "mosaic": 0,
        "cover": 0,
    },
}


class TrainingOptions(NamedTuple):
    recipe: dict[str, Any]
    settings: dict[str, Any]  # the model's, as keywords of `create_model`


def read_options(file: PathLike | None, keywords: Mapping[str, Any]) -> TrainingOptions:
    """Merge a recipe file with keywords, which take precedence. A keyword that is no recipe key is a setting."""
    from_file = _read_file(Path(file)) if file is not None else TrainingOptions({}, {})
    recipe_keys = {key: value for key, value in keywords.items() if key in (*KEYS, "augment")}
    settings = {key: value for key, value in keywords.items() if key not in recipe_keys}
    return TrainingOptions(from_file.recipe | _checked_recipe(recipe_keys), from_file.settings | settings)


def _read_file(file: Path) -> TrainingOptions:
    document = read_yaml(file)
    try:
        if document.pop("format_version", VERSION) != VERSION:
            raise ZooError(f"this release reads recipes of format version {VERSION}. Upgrade rcnn-zoo.")
        settings = document.pop("settings", None) or {}
        if not isinstance(settings, dict):
            raise ZooError("settings must hold lines of the form 'key: value'.")
        check_keywords(settings)
        return TrainingOptions(_checked_recipe(document), settings)
    except ZooError as error:
        raise ZooError(f"{file}: {error}") from None


def _checked_recipe(user_keys: Mapping[str, Any]) -> dict[str, Any]:
    """Check and parse a user's recipe keys. Drop those that are None, and expand `augment`."""
    recipe = {key: value for key, value in user_keys.items() if value is not None}
    if "augment" in recipe:
        name = str(recipe.pop("augment"))
        if name not in AUGMENTATIONS:
            raise unknown("augmentation", name, AUGMENTATIONS)
        recipe = AUGMENTATIONS[name] | recipe
    for key in recipe:
        if key in setting_types():
            raise ZooError(f"{key} is a setting of the model. Put it under 'settings:'.")
        if key not in KEYS:
            raise unknown("recipe key", key, (*KEYS, "augment", "settings"))
    return {key: parse_value(key, value) for key, value in recipe.items()}


def write_recipe(path: Path, recipe: Recipe, settings: Mapping[str, Any]) -> None:
    keys = {key: getattr(recipe, key) for key in KEYS}
    document = {"format_version": VERSION, **keys, "settings": dict(settings)}
    text = FIRST_LINE + yaml.safe_dump(document, sort_keys=False, default_flow_style=None)
    write_bytes(path, text.encode())
