"""The CSV files have no column that is always empty, however the run came to its end."""

import csv
import time
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from clips import write_clip
from PIL import Image
from support import command, mini_file, photo, refusal

from zoo.markers import JOURNAL
from zoo.outputs.csv_file import CsvFile, csv_lines
from zoo.outputs.output_folder import OutputFolder
from zoo.outputs.spreadsheets import OBJECT_COLUMNS, Spreadsheets

PLAIN = ["file", "name", "score", "x1", "y1", "x2", "y2", "centre_x", "centre_y", "width", "height"]
OPTIONS = ["--format", "csv", "--threshold", 0.2, "--no-pictures"]


@pytest.fixture(autouse=True)
def photos(elsewhere):
    for name in ("a.png", "b.png"):
        Image.fromarray(photo()).save(name)


def predict(*arguments, family="faster"):
    command("predict", mini_file(family), *arguments, *OPTIONS)


def table(path):
    return list(csv.DictReader(Path(path).read_text("utf-8-sig").splitlines()))


def tables(folder):
    return [Path(folder, name).read_bytes() for name in ("results.csv", "counts.csv")]


def georeference(stem):
    Path(f"{stem}.pgw").write_text("0.5\n0\n0\n-0.5\n-1000\n3778000\n")
    Path(f"{stem}.prj").write_text("EPSG:32611")


def test_plain_photos_get_no_empty_column():
    predict("a.png", "b.png")
    assert list(table("out/results.csv")[0]) == PLAIN
    assert list(table("out/counts.csv")[0]) == ["file", "total", "person"]
    predict("a.png", "--overwrite", family="mask")
    assert set(table("out/results.csv")[0]) == {*PLAIN, "mask_area"} and not Path("out/earlier").exists()


def test_a_resumed_run_gains_the_columns_of_a_video_and_a_georeferenced_image():
    georeference("b")
    write_clip("clip.mp4", [0, 0.04], (375, 512))
    inputs = ["a.png", "b.png", "clip.mp4"]
    predict(*inputs, "-o", "whole", family="mask")
    for count in (1, 2, 3, 3):
        predict(*inputs[:count], "--resume", family="mask")
    assert tables("out") == tables("whole") and not Path("out/earlier").exists()
    rows = {row["file"]: row for row in table("out/results.csv")}
    assert list(rows["a.png"]) == OBJECT_COLUMNS and rows["a.png"]["unit"] == rows["a.png"]["frame"] == ""
    assert rows["b.png"]["unit"] == "m" and float(rows["b.png"]["map_x"]) < 0
    assert (rows["clip.mp4"]["frame"], rows["clip.mp4"]["time"]) == ("1", "0.04")


@pytest.mark.parametrize("killed", ["before closing", "while closing", "while resuming"])
def test_a_killed_run_resumes_to_the_same_files(killed, monkeypatch):
    predict("a.png", "b.png", "-o", "whole")
    replace = Path.replace

    def fail_for_the_journal(draft, path):
        if path.name == JOURNAL:
            raise OSError(28, "No space left on device")
        return replace(draft, path)

    with monkeypatch.context() as patch:
        if killed == "before closing":
            patch.setattr(OutputFolder, "close", lambda self: None)
        if killed == "while closing":
            patch.setattr(OutputFolder, "close", lambda self: Spreadsheets.close(*self.writers))
        predict("a.png")
        if killed == "while resuming":
            patch.setattr(Path, "replace", fail_for_the_journal)
            assert "No space" in refusal("predict", mini_file("faster"), "a.png", "b.png", *OPTIONS, "--resume")
    predict("a.png", "b.png", "--resume")
    assert tables("out") == tables("whole") and not Path("out/earlier").exists()
    assert sorted(path.name for path in Path("out").glob("*.csv")) == ["counts.csv", "results.csv"]


@pytest.mark.parametrize("edit", [(b"person", b"people"), (b"height", b"height,remark"), (b",", b";")])
@pytest.mark.parametrize("killed", [False, True])
def test_an_edit_is_refused_and_left_as_it_is(edit, killed, monkeypatch):
    with monkeypatch.context() as patch:
        if killed:
            patch.setattr(OutputFolder, "close", lambda self: Spreadsheets.close(*self.writers))
        predict("a.png")
    edited = Path("out/results.csv").read_bytes().replace(*edit)
    Path("out/results.csv").write_bytes(edited)
    assert "since the run stopped" in refusal("predict", mini_file("faster"), "a.png", "b.png", *OPTIONS, "--resume")
    assert Path("out/results.csv").read_bytes() == edited


def test_dropped_columns_are_restored_byte_for_byte_in_flat_memory():
    file = CsvFile(Path("a.csv"), ["file", "frame", "time", "total", "frame", "=猫\n"], ["frame", "time"])
    file.begin()
    file.add(csv_lines([['-a,"b"\r\n\x85\udcff' + "x" * 1000, None, None, -1.5, 0, "…"]] * 5000))
    appended = file.path.read_bytes()
    file.drop_empty_columns()  # which also imports what it needs
    assert file.path.read_text("utf-8-sig").startswith("file,total,frame,")

    file.path.write_bytes(appended)
    tracemalloc.start()
    try:
        file.drop_empty_columns()
        with file.as_appended() as restored:
            _, peak = tracemalloc.get_traced_memory()
            assert restored.read_bytes() == appended
    finally:
        tracemalloc.stop()
    assert peak < len(appended) / 5


def test_a_second_ctrl_c_leaves_files_that_resume(monkeypatch):
    predict("a.png", "b.png", "-o", "whole")
    writers, write = [], OutputFolder.write

    class NotWaitedFor(ThreadPoolExecutor):
        def __exit__(self, *_):
            writers.append(self)
            raise KeyboardInterrupt

    def slow_for_the_second(folder, result):
        time.sleep(0.5 * (result.path.stem == "b"))
        return write(folder, result)

    with monkeypatch.context() as patch:
        patch.setattr("zoo.outputs.file_run.ThreadPoolExecutor", NotWaitedFor)
        patch.setattr("zoo.outputs.file_run.FileRun._wait", lambda *_: time.sleep(0.1))
        patch.setattr(OutputFolder, "write", slow_for_the_second)
        with pytest.raises(SystemExit):
            predict("a.png", "b.png")
        writers[0].shutdown()
    predict("a.png", "b.png", "--resume")
    assert Path("out/results.csv").read_bytes() == Path("whole/results.csv").read_bytes()
