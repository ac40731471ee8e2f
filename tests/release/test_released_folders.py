"""The run's folder and the published one that each release stored work as models."""

import tarfile
from pathlib import Path

import pytest
from small_trunk import register_small_trunk

import zoo

FOLDERS = {"half_run": "half_run", "published": "mask"}  # with their models' names


@pytest.mark.parametrize(
    "archive", sorted(Path(__file__).parent.glob("*/files.tar.xz")), ids=lambda path: path.parent.name
)
def test_a_releases_folders_are_models_with_names(archive, tmp_path):
    with tarfile.open(archive) as files:
        files.extractall(tmp_path, filter="data")
    register_small_trunk()
    for folder, name in FOLDERS.items():
        assert len(zoo.Predictor(tmp_path / folder, score_threshold=0.05)(tmp_path / "data/0.jpg")) >= 2
        assert zoo.load_model(tmp_path / folder)._metadata.display_name == name
