"""What `predict` prints is plain English for any count and any class name."""

import re
from collections import Counter

from clips import write_clip
from PIL import Image
from support import command, mini_file, photo

from zoo.inference.result_arrays import describe_counts
from zoo.outputs import progress_line


def test_class_names_need_no_plural():
    assert describe_counts(Counter()) == "0 objects"
    assert describe_counts(Counter(["sheep"])) == "1 object (sheep: 1)"
    assert describe_counts(Counter(["card", "coin", "coin"])) == "3 objects (coin: 2, card: 1)"


def test_an_images_line_and_the_total(monkeypatch, capsys):
    Image.fromarray(photo()).save("a.png")
    monkeypatch.setattr(progress_line, "LOG_INTERVAL", 0)
    command("predict", mini_file("faster"), "a.png", "--threshold", 0.2, "--no-pictures")
    printed, progress = capsys.readouterr()
    line, total = printed.splitlines()
    match = re.fullmatch(r"a\.png: ((\d+) objects?) \(person: \2\) at a score of 0\.2 or more", line)
    assert match and total.startswith(f"{match[1]} in total at a score of 0.2 or more -> ")
    assert progress.startswith("1 of 1 image, ")


def test_a_video_of_one_frame(capsys):
    write_clip("a.mp4", [0])
    command("predict", mini_file("faster"), "a.mp4", "--no-pictures")
    assert capsys.readouterr().out.startswith("a.mp4: 1 frame\n")
