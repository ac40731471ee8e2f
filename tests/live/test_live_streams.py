"""Streams from a real web server: the newest frame, reconnecting, and videos that have an end."""

import traceback
from itertools import islice, pairwise
from pathlib import Path

import av
import numpy as np
import pytest
from clips import moving, write_clip
from live_servers import TOKEN, reader_threads, wait_until
from support import linux_only, photo

import zoo
from zoo.media import live
from zoo.media.addresses import parse_address
from zoo.media.video import frames_of
from zoo.media.web import open_address

TIMES = [number / 25 for number in range(30)]


def frames_at(address, **options):
    return live.stream_frames(open_address(parse_address(address)), **options)


def is_increasing(values):
    return all(first < second for first, second in pairwise(values))


def test_a_live_source_gives_its_newest_frame_and_lets_go_when_closed(predictor, server, monkeypatch):
    arrived, offer = [], live.StreamReader._offer
    monkeypatch.setattr(live.StreamReader, "_offer", lambda *arguments: arrived.append(offer(*arguments)))
    name = zoo.address_name(f"{server.url}/live")
    stream = predictor.stream(f"{server.url}/live", score_threshold=0.05)
    for _ in range(3):
        newest = len(arrived) - 1
        result = next(stream)
        assert result.frame >= newest and len(result) and result.time >= 0 and result.address == name
        assert np.abs(result.image.astype(int) - moving(result.frame)).mean() < 6
        wait_until(lambda: len(arrived) > result.frame + 5)  # noqa: B023
    stream.close()
    wait_until(lambda: not reader_threads())


def test_a_call_refuses_a_live_source(predictor, server):
    with pytest.raises(zoo.ZooError, match=r"would never end.*predictor\.stream"):
        predictor(f"{server.url}/live")
    wait_until(lambda: not reader_threads())


@pytest.mark.parametrize("frames", [None, 3], ids=["flowing", "stalled"])
def test_a_duration_ends_a_live_source(predictor, server, monkeypatch, frames):
    monkeypatch.setattr(live, "CLOSING_SECONDS", 0)
    server.routes["/a"] = lambda request: request.send_frames(frames, then_stall=True)
    results = list(predictor.stream(f"{server.url}/a", every=2, duration=0.3))
    assert results and results[-1].time < 0.3 and all(np.diff([result.frame for result in results]) >= 2)
    server.closed.set()
    wait_until(lambda: not reader_threads())


def test_a_duration_ends_a_file_too(predictor):
    write_clip("clip.mp4", TIMES[:5])
    assert [result.frame for result in predictor.stream("clip.mp4", duration=0.08)] == [0, 1]
    with pytest.raises(zoo.ZooError, match="duration must be"):
        predictor.stream("clip.mp4", duration=0)


@pytest.mark.parametrize("stalls", [False, True])
def test_numbers_and_times_go_on_after_a_drop_or_a_stall(server, monkeypatch, stalls):
    monkeypatch.setattr("zoo.media.web.TIMEOUT", 1)
    server.routes["/a"] = lambda request: request.send_frames(5 if request.number < 2 else None, stalls)
    with pytest.warns(UserWarning, match="Reconnecting after 5 frames, attempt 1 of 3"):
        frames = list(islice(frames_at(f"{server.url}/a"), 8))
    assert is_increasing([frame.number for frame in frames]) and is_increasing([frame.time for frame in frames])
    assert np.abs(frames[-1].image.astype(int) - moving(frames[-1].number - 5)).mean() < 6
    assert not stalls or frames[-1].time > 1


@pytest.mark.parametrize(("steady_seconds", "connections"), [(60, 4), (0, 9)])
def test_reconnecting_is_bounded_and_a_steady_stream_starts_the_count_again(
    server, monkeypatch, steady_seconds, connections
):
    monkeypatch.setattr(live, "STEADY_SECONDS", steady_seconds)
    server.routes["/a"] = lambda request: request.send_frames(2 if request.number <= 6 else 0)
    with pytest.warns(UserWarning), pytest.raises(zoo.ZooError, match="Gave up after 3 attempts"):
        list(frames_at(f"{server.url}/a"))
    assert server.requests["/a"] == 1 + connections


def test_no_message_traceback_or_log_of_a_stream_holds_its_secrets(predictor, server, capfd):
    server.routes[f"/private/{TOKEN}"] = lambda request: (
        request.send_frames(2) if request.number < 2 else request.send(b"")
    )
    av.logging.set_level(av.logging.TRACE)
    try:
        with av.logging.Capture(local=False) as log, pytest.warns() as notes, pytest.raises(zoo.ZooError) as caught:
            list(predictor.stream(f"{server.private_url}/{TOKEN}?token={TOKEN}"))
    finally:
        av.logging.set_level(None)
    text = f"{traceback.format_exception(caught.value)} {[note.message for note in notes]} {log} {capfd.readouterr()}"
    assert "Gave up" in text and "s3cr3t" not in text and "t0k3n" not in text
    with pytest.raises(zoo.ZooError, match="401 Unauthorized"):
        predictor(f"{server.url}/private/a".replace("//", "//admin:wrong@"))


@pytest.mark.parametrize("name", ["a.ts", "a.mkv", "a.mp4"])
def test_a_video_with_an_end_gives_every_frame_once_even_if_the_connection_drops(server, name):
    content = write_clip(Path(name), TIMES, options={"movflags": "faststart"}).read_bytes()
    expected = [(frame.number, frame.time) for frame in frames_of(Path(name), every=2)]
    server.routes["/whole"] = lambda request: request.send(content)
    assert [(frame.number, frame.time) for frame in frames_at(f"{server.url}/whole", every=2)] == expected
    assert server.requests["/whole"] == 2

    def drop_once(request):
        request.send(content[: len(content) * 9 // 10] if request.number == 1 else content, length=len(content))

    server.routes["/drops"] = drop_once
    with pytest.warns(UserWarning, match="Reconnecting"):
        assert [(frame.number, frame.time) for frame in frames_at(f"{server.url}/drops", every=2)] == expected


@pytest.mark.parametrize("name", ["a.mkv", "a.mp4"])
def test_a_video_whose_own_header_states_its_end_needs_no_length_from_the_server(server, name):
    content = write_clip(Path(name), TIMES, options={"movflags": "faststart"}).read_bytes()
    server.routes["/a"] = lambda request: request.send(content, length=False)
    frames = list(frames_at(f"{server.url}/a"))
    assert [(frame.number, frame.time) for frame in frames] == [
        (each.number, each.time) for each in frames_of(Path(name))
    ]
    assert server.requests["/a"] == 2 and not frames[0].is_live


def test_an_mp4_with_its_index_at_the_end_from_a_server_that_cannot_skip_there_gets_advice(server):
    content = write_clip(Path("a.mp4"), TIMES[:3]).read_bytes()
    index = content.rindex(b"moov") - 4
    padding = (10**6).to_bytes(4) + b"free" + bytes(10**6 - 8)  # more than FFmpeg's buffer holds
    server.routes["/a.mp4"] = lambda request: request.send(content[:index] + padding + content[index:], "video/mp4")
    with pytest.raises(zoo.ZooError, match="supports range requests"):
        next(frames_at(f"{server.url}/a.mp4"))


def test_a_playlist_plays_its_segments_and_reaches_no_local_file(predictor, server):
    segment = write_clip(Path("a.ts"), TIMES[:5])
    playlist = "#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:0.2,\n{}\n#EXT-X-ENDLIST\n"
    server.routes["/a.ts"] = lambda request: request.send(segment.read_bytes())
    server.routes["/a.m3u8"] = lambda request: request.send(playlist.format("a.ts").encode())
    assert [result.frame for result in predictor(f"{server.url}/a.m3u8")] == list(range(5))

    local = segment.absolute().as_uri()
    server.routes["/b.m3u8"] = lambda request: request.send(playlist.format(local).encode())
    server.routes["/c"] = lambda request: request.send(b"ffconcat version 1.0\nfile a.ts\n")
    server.routes["/d"] = lambda request: request.send(b"", status=302 if request.number else 200, Location=local)
    for path in ("b.m3u8", "c", "d"):
        with pytest.raises(zoo.ZooError, match=f"^{server.url}#[0-9a-f]+: "):
            next(predictor.stream(f"{server.url}/{path}"))


def test_a_live_playlist_is_played_at_its_own_rate(server):
    segment = write_clip(Path("a.ts"), TIMES)
    playlist = b"#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1.2,\na.ts\n"
    server.routes["/a.ts"] = lambda request: request.send(segment.read_bytes())
    server.routes["/a.m3u8"] = lambda request: request.send(playlist)
    frames = frames_at(f"{server.url}/a.m3u8", start=8)
    frame = next(frames)
    frames.close()
    assert frame.is_live and frame.time > 0.1


@linux_only
@pytest.mark.filterwarnings("ignore:camera.0. the stream broke off")
def test_a_missing_camera_is_named_and_a_stand_ins_raw_frames_are_read(predictor, monkeypatch):
    with pytest.raises(zoo.ZooError, match=r"^camera:missing: No such file"):
        next(predictor.stream("camera:missing"))
    Path("raw").write_bytes(photo(120, 160).tobytes() * 3)
    stand_in = "raw", "rawvideo", {"video_size": "160x120", "pixel_format": "rgb24"}
    monkeypatch.setattr("zoo.media.connections.camera_input", lambda _: stand_in)
    result = next(predictor.stream("camera:0"))
    assert result.address == "camera:0" and len(result) and np.array_equal(result.image, photo(120, 160))


def test_a_users_generator_is_not_held_back_and_others_are_still_batched(predictor, monkeypatch):
    taken, batches, run = [], [], type(predictor._runner)._run
    monkeypatch.setattr(type(predictor._runner), "_run", lambda *given: batches.append(len(given[1])) or run(*given))

    def images():
        for number in range(4):
            taken.append(number)
            yield photo(120, 160)

    assert [len(taken) for _ in predictor.stream(images())] == [1, 2, 3, 4]
    list(predictor.stream(list(images())))
    list(predictor._runner.stream(images()))  # as eval and training do
    predictor(images())
    assert batches == [1, 1, 1, 1, 4, 4, 4]
