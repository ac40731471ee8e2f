"""The rule for files that are in the way, apart from any command."""

import json
import os
from pathlib import Path

import pytest
from made_files import text

from zoo.earlier import FileGuard
from zoo.errors import ZooError
from zoo.markers import RECORD, written_files


def kept(folder):
    return {path.relative_to(folder / "earlier").as_posix(): path.read_text() for path in folder.rglob("earlier/*/*")}


def test_a_file_moves_only_for_other_content_and_one_runs_files_stay_together(tmp_path):
    for content in (b"first", b"first", b"second"):
        guard = FileGuard(tmp_path)
        for name in "ab":
            guard.write_bytes(tmp_path / name, content)
    assert kept(tmp_path) == {"1/a": "first", "1/b": "first"} and (tmp_path / "a").read_text() == "second"


def test_overwrite_deletes_only_what_is_still_as_it_was_written(tmp_path):
    for name in ("ours", "edited"):
        FileGuard(tmp_path).write_bytes(tmp_path / name, b"old")
    text(tmp_path / "edited", "odd")
    text(tmp_path / "theirs", "old")
    guard = FileGuard(tmp_path, overwrite=True)
    for name in ("ours", "edited", "theirs"):
        guard.write_bytes(tmp_path / name, b"new")
    assert kept(tmp_path) == {"1/edited": "odd", "1/theirs": "old"}


def test_an_input_is_known_under_any_name_and_inside_a_folder(tmp_path):
    source = text(tmp_path / "set/a.txt", "mine")
    os.link(source, tmp_path / "alias")
    guard = FileGuard(tmp_path, overwrite=True, inputs=[tmp_path / "alias", None, "a model's name"])
    with pytest.raises(ZooError, match="is an input"):
        guard.write_bytes(source, b"new")
    with pytest.raises(ZooError, match="holds an input"):
        guard.clear(source.parent)
    assert source.read_text() == "mine"


def test_a_folder_that_is_in_a_packages_way_moves_whole(tmp_path):
    text(tmp_path / "a.package/theirs", "mine")
    for _ in range(2):
        with FileGuard(tmp_path, overwrite=True).writing(tmp_path / "a.package") as draft:
            text(draft / "ours", draft.name)
    assert [path.relative_to(tmp_path).as_posix() for path in tmp_path.glob("earlier/*/*/*")] == [
        "earlier/1/a.package/theirs"
    ]


def test_nothing_moves_for_a_write_that_fails(tmp_path):
    path = text(tmp_path / "a", "mine")
    with pytest.raises(ZooError) as caught, FileGuard(tmp_path).staging() as stage:
        text(stage / "a", "half")
        raise ZooError(f"{stage / 'a'} failed")
    assert str(caught.value) == f"{path} failed" and list(tmp_path.iterdir()) == [path] and path.read_text() == "mine"


def test_a_disk_that_fills_at_the_last_step_leaves_the_old_file_in_its_place(tmp_path, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    path = text(tmp_path / "a", "mine")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match="No space"):
        FileGuard(tmp_path).write_bytes(path, b"new")
    assert path.read_text() == "mine"


def test_a_damaged_record_names_no_file_outside_its_folder(tmp_path):
    names = ["../a", "/etc/a", "b/../../a", "a"]
    record = text(tmp_path / RECORD, '{"cut\n' + json.dumps({"written": dict.fromkeys(names, "0")}) + "\n")
    assert written_files(Path(record)) == {"a": "0"}
