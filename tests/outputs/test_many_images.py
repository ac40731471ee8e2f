import json
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from PIL import Image
from support import MINI, command, linux_only, mini_file, photo, python, refusal

from zoo.export.from_template import build_onnx_from_template
from zoo.outputs import progress_line
from zoo.resolving.resolve import resolve

FORMATS = ["--format", "coco,csv,coco-dataset"]
SHARED_FILES = ["results.json", "results.csv", "counts.csv", "coco-dataset/annotations/instances_default.json"]


def write_photos(count, first=0):
    Path("in").mkdir(exist_ok=True)
    for number in range(first, first + count):
        Image.fromarray(photo(60 + number % 50, 80)).save(f"in/{number:04}.jpg")


@linux_only
@pytest.mark.parametrize("how", ["SIGKILL", "SIGTERM"])
@pytest.mark.full
def test_a_run_that_is_killed_keeps_its_results_and_resumes_to_the_same_files(how):
    write_photos(40)
    arguments = ["predict", mini_file("mask"), "in", *FORMATS]
    command(*arguments, "-o", "whole")
    process = subprocess.Popen([sys.executable, "-m", "zoo", *arguments], stdout=subprocess.DEVNULL)
    while not Path("out/0005.jpg").exists():
        assert process.poll() is None
        time.sleep(0.01)
    process.send_signal(getattr(signal, how))
    process.wait()
    assert 5 <= len({row["image_id"] for row in json.loads(Path("out/results.json").read_text())}) < 40
    assert Path("out", SHARED_FILES[-1]).exists() == (how == "SIGTERM")

    drawn = Path("out/0001.jpg").stat().st_mtime_ns
    with Path("out/.progress.jsonl").open("a") as journal:
        journal.write('{"source": "cut off')
    command(*arguments, "--resume")
    assert Path("out/0001.jpg").stat().st_mtime_ns == drawn
    for name in SHARED_FILES:
        assert Path("out", name).read_bytes() == Path("whole", name).read_bytes(), name


def test_resuming_takes_in_new_images_and_refuses_other_options():
    write_photos(2, first=5)
    arguments = ["predict", mini_file("faster"), "in"]
    command(*arguments)
    write_photos(1)
    assert "another threshold" in refusal(*arguments, "--resume", "--threshold", 0.5)
    command(*arguments, "--resume")
    pairs = {(row["image_id"], row["file_name"]) for row in json.loads(Path("out/results.json").read_text())}
    assert pairs == {(1, "in/0005.jpg"), (2, "in/0006.jpg"), (4, "in/0000.jpg")}


def test_progress_shows_the_rate_and_the_time_left_and_the_lines_add_up(monkeypatch, capsys):
    write_photos(3)
    monkeypatch.setattr(progress_line, "LOG_INTERVAL", 0)
    command("predict", mini_file("faster"), "in/*.jpg", "--threshold", 0.1)
    printed, progress = capsys.readouterr()
    assert progress.startswith("1 of 3 images, ") and " a second, 0:00:0" in progress
    *lines, total = printed.splitlines()
    assert sum(int(line.split()[1]) for line in lines) == int(total.split()[0]) >= 3


@linux_only
@pytest.mark.full
def test_memory_is_flat_from_200_images_to_1000():
    """Both peaks are of one process. Between two, that of the first few images differs by a tenth."""
    code = """
        from zoo.cli import main
        from zoo.outputs.output_folder import OutputFolder

        def peak():
            return open("/proc/self/status").read().partition("VmHWM:")[2].split()[0]

        def noting_peak(folder, result, write=OutputFolder.write):
            if result.path.stem == "0200":
                early.append(peak())
            return write(folder, result)

        early = []
        OutputFolder.write = noting_peak
        main()
        print(*early, peak())
    """
    write_photos(1000)
    build_onnx_from_template(
        resolve(MINI["mask"], min_size=64, rpn_post_nms_top_n_test=8, box_score_thresh=0.0), Path("a.onnx")
    )
    options = ["--threshold", 0, "--threads", 1]
    early, last = map(int, python(code, "predict", "a.onnx", "in", *FORMATS, *options).splitlines()[-1].split())
    assert len(json.loads(Path("out/results.json").read_text())) >= 1000 and last < 1.022 * early
