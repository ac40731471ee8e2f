"""The drafts of atomic writes."""

import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import filelock
import pytest
from support import MINI, command, python

from zoo import files
from zoo.files import atomic, write_bytes
from zoo.markers import RECORD

WRITER = """
import sys
from zoo.files import atomic

with atomic(sys.argv[1]) as draft:
    if draft.suffix == ".mlpackage":
        draft.mkdir()
        draft /= "weights"
    draft.write_bytes(b"theirs")
    print(flush=True)
    input()
"""


def names_in(folder):
    return sorted(path.name for path in folder.iterdir())


@contextmanager
def writing(path):
    """Yield a process that has written its draft, and waits for a line before it finishes."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", WRITER, path], **pipes) as process:
        process.stdout.readline()
        yield process


@pytest.mark.parametrize("name", ["a.onnx", "b.mlpackage", "no_suffix"])
def test_the_next_write_removes_the_draft_of_a_killed_process_and_nothing_else(tmp_path, name):
    own = [".0123456789ab.part.onnx", ".notes"]
    for each in own:
        write_bytes(tmp_path / each, b"mine")
    with writing(tmp_path / name) as process:
        process.kill()
    assert len(names_in(tmp_path)) > len(own)
    write_bytes(tmp_path / "a.onnx", b"ours")
    assert names_in(tmp_path) == [*own, "a.onnx"]


def test_drafts_that_are_being_written_stay(tmp_path):
    with writing(tmp_path / "a") as process, atomic(tmp_path / "b") as draft:
        draft.write_bytes(b"ours")
        write_bytes(tmp_path / "a", b"between")
        process.communicate(b"\n")
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == {"a": b"theirs", "b": b"ours"}


def test_a_file_system_without_locks_can_be_written(tmp_path, monkeypatch):
    def refuse(*_, **__):
        raise NotImplementedError

    monkeypatch.setattr(filelock.FileLock, "acquire", refuse)
    with atomic(tmp_path / "a") as draft:
        draft.write_bytes(b"first")
        write_bytes(tmp_path / "b", b"second")
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == {"a": b"first", "b": b"second"}


def test_many_writes_into_one_folder_read_a_bounded_number_of_entries_each(tmp_path, monkeypatch):
    read, iterdir = [], Path.iterdir
    monkeypatch.setattr(Path, "iterdir", lambda folder: read.extend(paths := list(iterdir(folder))) or paths)
    for number in range(1000):
        write_bytes(tmp_path / str(number), b"")
    assert 0 < len(read) <= 1000 * files.ENTRIES_PER_WRITE


@pytest.mark.full
def test_an_export_that_was_killed_leaves_no_draft_after_the_same_command(tmp_path):
    arguments = ["export", MINI["faster"], "-o", tmp_path / "a.pt"]
    command(*arguments)
    code = """
        import os
        from zoo.cli import main
        from zoo.export import export_model
        export_model._validate = lambda *_: os._exit(9)
        main()
    """
    assert python(code, *arguments, check=False).returncode == 9
    assert sum(path.stat().st_size for path in tmp_path.glob(".*")) > 300e3
    command(*arguments, "--overwrite")
    assert names_in(tmp_path) == [RECORD, "a.pt"]
