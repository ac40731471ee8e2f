import csv
import json
from pathlib import Path

import numpy as np
import pytest
from clips import moving, read_clip, write_clip
from support import command, mini_file, python, refusal

import zoo
from zoo.boxes.upright import box_iou
from zoo.outputs.output_folder import OutputFolder

UNEVEN = [0, 0.04, 0.05, 0.2, 0.25, 0.7, 0.74]
EVEN = [number / 25 for number in range(12)]


def counts(folder="out"):
    with Path(folder, "counts.csv").open(encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


@pytest.mark.parametrize("rotation", [0, 90, -90, 180])
def test_a_phones_clip_of_odd_size_and_uneven_rate_keeps_its_times_and_is_upright(rotation):
    write_clip("clip.MOV", UNEVEN, (121, 161), rotation)
    command("predict", mini_file(), "clip.MOV", "--format", "coco,csv")
    frames = read_clip("out/clip.mp4")
    assert [time for time, _ in frames] == pytest.approx(UNEVEN, abs=1e-4)
    assert [float(row["time"]) for row in counts()] == UNEVEN
    still = zoo.Predictor(mini_file())(moving(2, 121, 161))
    assert frames[2][1].shape == (122, 162, 3)
    assert np.median(np.abs(frames[2][1][:121, :161].astype(int) - still.draw())) < 8

    rows = json.loads(Path("out/results.json").read_text())
    assert len({row["image_id"] for row in rows}) == len(UNEVEN)
    best = next(row for row in rows if row["frame"] == 2)
    x, y, width, height = best["bbox"]
    assert best["time"] == 0.05 and box_iou(np.array([[x, y, x + width, y + height]]), still.boxes[:1]) > 0.8


def test_stream_skips_frames_without_torch():
    write_clip("clip.mkv", EVEN)
    code = """
        import zoo
        results = list(zoo.Predictor(sys.argv[1]).stream("clip.mkv", every=5))
        print([(each.frame, each.time, each.path.name) for each in results if len(each)])
    """
    expected = [(0, 0.0, "clip.mkv"), (5, 0.2, "clip.mkv"), (10, 0.4, "clip.mkv")]
    assert python(code, mini_file(), without=["torch"]).strip() == str(expected)


@pytest.mark.parametrize(("name", "options"), [("a.mkv", None), ("a.mp4", {"movflags": "faststart"})])
def test_a_truncated_file_keeps_what_was_read(name, options, capsys):
    content = write_clip(Path(name), [number / 25 for number in range(60)], options=options).read_bytes()
    Path(name).write_bytes(content[: len(content) * 6 // 10])
    command("predict", mini_file(), name, "--format", "csv", "--every", 4)
    assert "damaged or cut short" in capsys.readouterr().err
    assert 2 <= len(counts()) == len(read_clip("out/a.mp4")) < 15


@pytest.mark.parametrize(
    "content", [b"", b"text", b"#EXTM3U\n#EXTINF:1,\nother.mp4\n", b"ffconcat version 1.0\nfile other.mp4"]
)
def test_what_is_no_video_is_named_and_a_playlist_is_not_followed(content, capsys):
    write_clip("other.mp4", EVEN[:2])
    Path("a.mp4").write_bytes(content)
    assert "1 of 2" in refusal("predict", mini_file(), "a.mp4", "other.mp4")
    assert "a.mp4: not a video" in capsys.readouterr().err and len(read_clip("out/other.mp4")) == 2


def test_only_our_own_video_is_replaced():
    content = write_clip(Path("a.mp4"), EVEN[:2]).read_bytes()
    for _ in range(2):
        command("predict", mini_file(), "*.mp4", "-o", ".")
    assert sorted(path.name for path in Path().glob("*.mp4")) == ["a.detections.mp4", "a.mp4"]
    assert Path("a.mp4").read_bytes() == content
    Path("a.detections.mp4").write_bytes(content)
    command("predict", mini_file(), "a.mp4", "-o", ".", "--overwrite")
    command("predict", mini_file(), "a.mp4", "-o", ".", "--overwrite")
    assert not Path("earlier/3").exists()
    assert Path("earlier/2/a.detections.mp4").read_bytes() == content


@pytest.mark.full
@pytest.mark.parametrize("draft_is_cut", [False, True])
def test_an_interrupted_video_plays_and_resumes(monkeypatch, draft_is_cut):
    write_clip("clip.mp4", EVEN)
    arguments = ["predict", mini_file(), "clip.mp4", "--format", "coco,csv", "--every", 2]
    command(*arguments, "-o", "whole")
    write = OutputFolder.write

    def fills_the_disk(folder, result):
        if result.frame == 8:
            raise OSError(28, "No space left on device")
        return write(folder, result)

    with monkeypatch.context() as patch:
        patch.setattr(OutputFolder, "write", fills_the_disk)
        assert "No space left" in refusal(*arguments)
    assert len(read_clip("out/clip.mp4")) == len(counts()) == 4
    if draft_is_cut:
        draft = Path("out/.video.nut")
        draft.write_bytes(draft.read_bytes()[: draft.stat().st_size // 2])
    command(*arguments, "--resume")
    assert (
        counts() == counts("whole")
        and not Path("out/.video.nut").exists()
        and not list(Path("out").glob("earlier/*/*.mp4"))
    )
    rows = [json.loads(Path(folder, "results.json").read_text()) for folder in ("out", "whole")]
    assert [row["image_id"] for row in rows[0]] == [row["image_id"] for row in rows[1]]
    for (time, pixels), (expected_time, expected) in zip(
        read_clip("out/clip.mp4"), read_clip("whole/clip.mp4"), strict=True
    ):
        assert time == expected_time and np.abs(pixels.astype(int) - expected).mean() < 6


def test_without_the_extra_it_is_named():
    write_clip("a.mp4", EVEN[:1])
    done = python("from zoo.cli import main; main()", "predict", mini_file(), "a.mp4", without=["av"], check=False)
    assert "install 'rcnn-zoo[video]'" in done.stderr and "Traceback" not in done.stderr


def test_an_escape_code_in_a_videos_name_is_shown_as_text(tmp_path, capsys):
    clip = write_clip(tmp_path / "a\x1b[31m.mp4", [0, 0.04])
    command("predict", mini_file(), clip, "-o", tmp_path / "b\x1b[31m")
    printed = "".join(capsys.readouterr())
    assert "a\\x1b[31m.mp4: 2 frames" in printed and "\x1b" not in printed
