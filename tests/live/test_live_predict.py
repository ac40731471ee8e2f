"""`predict` on a live source: stopping, resuming, secrets and memory."""

import csv
import json
import pickle
import signal
import subprocess
import sys
from fractions import Fraction
from itertools import pairwise
from pathlib import Path

import pytest
from clips import read_clip, write_clip
from hand_results import result_of
from live_servers import TOKEN, reader_threads, wait_until
from support import command, linux_only, mini_file, photo, refusal

import zoo
from zoo.earlier import FileGuard
from zoo.markers import JOURNAL, read_lines
from zoo.media.addresses import parse_address, stem_of_address
from zoo.media.video import Frame
from zoo.outputs.formats import OutputOptions
from zoo.outputs.output_folder import OutputFolder


def arguments(address):
    return ["predict", str(mini_file("faster")), address, "--format", "coco,csv", "--threshold", "0.1"]


def checked_frames():
    """Check that the files agree and hold no secret, and return how many frames each video has."""
    rows = list(csv.DictReader(Path("out/counts.csv").read_text("utf-8-sig").splitlines()))
    for column in ("frame", "time"):
        assert all(float(first[column]) < float(second[column]) for first, second in pairwise(rows))
    assert len(json.loads(Path("out/results.json").read_text())) == sum(int(row["total"]) for row in rows) > 0
    videos = [read_clip(path) for path in sorted(Path("out").glob("*.mp4"))]
    assert sum(map(len, videos)) == len(rows) and all(video[0][0] == 0 for video in videos)
    for path in filter(Path.is_file, Path("out").rglob("*")):
        content = path.read_bytes() + str(path).encode()
        assert b"s3cr3t" not in content and TOKEN.encode() not in content
    assert not list(Path("out").glob("*.nut"))
    return list(map(len, videos))


def test_a_resumed_live_run_adds_a_video_and_goes_on_counting(server, capsys):
    server.routes[f"/private/{TOKEN}"] = server.routes["/live"]
    address = f"{server.private_url}/{TOKEN}?token={TOKEN}"
    command(*arguments(address), "--duration", 0.3)
    (first,) = checked_frames()
    command(*arguments(address), "--duration", 0.2, "--resume")
    assert checked_frames()[0] == first and len(checked_frames()) == 2 and not Path("out/earlier").exists()
    printed = "".join(capsys.readouterr())
    assert f"{zoo.address_name(address)}: {first} frame" in printed and "s3cr3t" not in printed and TOKEN not in printed
    wait_until(lambda: not reader_threads())


def frames_by_name():
    frames = {}
    for row in csv.DictReader(Path("out/counts.csv").read_text("utf-8-sig").splitlines()):
        frames.setdefault(row["file"], []).append(int(row["frame"]))
    return frames


def test_resuming_never_takes_one_live_address_for_another(server, capsys):
    first, second = (f"{server.url}/live?channel={number}" for number in (1, 2))
    first_name, second_name = zoo.address_name(first), zoo.address_name(second)
    command(*arguments(first), "--duration", 0.2)
    (earlier,) = frames_by_name().values()
    command(*arguments(second), "--duration", 0.2, "--resume")
    frames = frames_by_name()
    assert list(frames) == [first_name, second_name] and frames[first_name] == earlier
    videos = {name: len(read_clip(Path("out", f"{stem_of_address(name)}.mp4"))) for name in frames}
    assert videos == {name: len(numbers) for name, numbers in frames.items()}
    assert "is a new source" in capsys.readouterr().err

    command(*arguments(first), "--duration", 0.2, "--resume")
    later = frames_by_name()
    assert later[second_name] == frames[second_name] and later[first_name][len(earlier)] > earlier[-1]


def test_resuming_never_takes_one_playlist_for_another_with_the_same_text(server):
    playlist = b"#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:0.08,\na.ts\n#EXT-X-ENDLIST\n"
    segment = write_clip(Path("a.ts"), [0, 0.04, 0.08]).read_bytes()
    for folder in ("1", "2"):
        server.routes[f"/{folder}/a.m3u8"] = lambda request: request.send(playlist)
        server.routes[f"/{folder}/a.ts"] = lambda request: request.send(segment)
        command(*arguments(f"{server.url}/{folder}/a.m3u8"), "--no-pictures", "--resume")
    assert list(frames_by_name().values()) == [[0, 1, 2]] * 2


def test_a_stream_that_does_not_come_back_fails_and_leaves_valid_files(server, capsys):
    server.routes["/a"] = lambda request: request.send_frames(5 if request.number < 2 else 0)
    assert "1 of 1 input failed" in refusal(*arguments(f"{server.url}/a"))
    assert checked_frames() and "Gave up after 3 attempts" in capsys.readouterr().err


def test_a_finite_video_that_breaks_off_for_good_is_finished_by_resuming_even_with_a_new_token(server):
    content = write_clip(Path("clip.mkv"), [number / 25 for number in range(30)]).read_bytes()
    server.routes["/a.mkv"] = lambda request: request.send(
        content[: len(content) * 9 // 10] if request.number else content, length=len(content)
    )
    address = f"{server.url}/a.mkv"
    assert "Add --resume" in refusal(*arguments(address), "--no-pictures")
    assert 0 < len(Path("out/counts.csv").read_text().splitlines()) - 1 < 30
    del server.routes["/a.mkv"]
    assert "Add --resume" in refusal(*arguments(address), "--no-pictures", "--resume")

    server.routes["/a.mkv"] = lambda request: request.send(content)
    command(*arguments(f"{address}?token=new"), "--no-pictures", "--resume")
    rows = csv.DictReader(Path("out/counts.csv").read_text("utf-8-sig").splitlines())
    assert [int(row["frame"]) for row in rows] == list(range(30))


@pytest.mark.parametrize("length", [None, False])
def test_resuming_knows_a_video_by_its_content_and_duration_and_not_by_its_name(server, length):
    clips = {count: write_clip(Path(f"{count}.mkv"), [frame / 25 for frame in range(count)]) for count in (2, 4)}
    server.routes["/get"] = lambda request: request.send(clips[2].read_bytes(), length=length)
    command(*arguments(f"{server.url}/get"))
    assert checked_frames() == [2]
    server.routes["/get"] = lambda request: request.send(clips[4].read_bytes(), length=length)
    command(*arguments(f"{server.url}/get"), "--resume", "--duration", 0.1)
    assert checked_frames() == [3]
    command(*arguments(f"{server.url}/get"), "--resume")
    assert checked_frames() == [4]
    requests = server.requests["/get"]
    command(*arguments(f"{server.url}/get"), "--resume")
    assert checked_frames() == [4] and (server.requests["/get"] == requests + 1) == (length is None)


@linux_only
@pytest.mark.full
@pytest.mark.parametrize("stop", ["SIGINT", "SIGTERM", "SIGKILL"])
def test_a_signal_leaves_valid_files_and_after_a_kill_resuming_mends_the_video(server, stop):
    address = f"{server.private_url}/live?token={TOKEN}"
    # A background job inherits a SIGINT that is ignored.
    code = "import signal, zoo.cli; signal.signal(signal.SIGINT, signal.default_int_handler); zoo.cli.main()"
    with subprocess.Popen([sys.executable, "-c", code, *arguments(address)], stderr=subprocess.PIPE) as process:
        try:
            wait_until(lambda: process.poll() or sum("id" in line for line in read_lines(Path("out", JOURNAL))) >= 4)
        finally:
            process.send_signal(getattr(signal, stop))
        errors = process.communicate()[1].decode()
    if stop == "SIGKILL":
        command(*arguments(address), "--duration", 0.2, "--resume")
        recovered, new = map(read_clip, sorted(Path("out").glob("*.mp4")))
        assert len(recovered) >= 3 and new and json.loads(Path("out/results.json").read_text())
    else:
        assert process.returncode == 130 and "Traceback" not in errors and checked_frames()[0] >= 4


def test_what_a_run_remembers_does_not_grow_with_a_live_sources_frames(predictor):
    options = OutputOptions(["coco", "csv"], True, False, None)
    folder = OutputFolder(
        FileGuard(Path("out")), [parse_address("camera:0")], predictor._runner.contract.metadata, options, {}
    )
    Path("out").mkdir()
    folder.prepare(resume=False)
    image, sizes = photo(60, 80), []
    for number in range(120):
        frame = Frame(image, None, number, Fraction(number), Fraction(1), "camera:0", True)
        folder.write(result_of([1, 1, 9, 9], source=frame, has_masks=False))
        plain = [value for value in vars(folder).values() if isinstance(value, set | dict)]
        sizes.append(len(pickle.dumps([folder.journal.progress, plain])))
    folder.close()
    assert sizes[-1] - sizes[10] < 50


def test_a_journal_of_version_3_resumes_and_knows_that_it_had_no_duration():
    write_clip("clip.mp4", [0, 0.04])
    command(*arguments("clip.mp4"))
    header, *lines = read_lines(Path("out", JOURNAL))
    job = {key: value for key, value in header["job"].items() if key not in ("duration", "tracking", "count_line")}
    Path("out", JOURNAL).write_text(
        "".join(f"{json.dumps(line)}\n" for line in [{"format_version": 3, "job": job}, *lines])
    )
    assert "another duration" in refusal(*arguments("clip.mp4"), "--resume", "--duration", 1)
    command(*arguments("clip.mp4"), "--resume")
    assert checked_frames() == [2]
