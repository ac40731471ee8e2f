"""The reader of .pth and .pkl files, against torch's and pickle's own, and on files that are damaged or hostile."""

import argparse
import collections
import io
import os
import pickle
import struct
import tracemalloc
import zipfile
from functools import cache

import numpy as np
import pytest
import safetensors.torch
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from recordings import RECORDED

from zoo import ZooError
from zoo.checkpoints.checkpoint_files import read_checkpoint_file

VALUES = torch.arange(24.0).reshape(2, 3, 4) / 8
STATE = collections.OrderedDict(
    plain=VALUES,
    view=VALUES[1, 1:].t(),
    half=VALUES.half(),
    brain=VALUES.bfloat16(),
    parameter=torch.nn.Parameter(VALUES + 1),
    count=torch.tensor(3),
    empty=torch.zeros(0, 2),
    flags=VALUES > 1,
    repeated=torch.ones(1).expand(3),
)
FORMS = ["zip", "legacy", "zip 5", *(f"{kind} {protocol}" for kind in ("numpy", "torch") for protocol in (2, 3, 4, 5))]

pytestmark = pytest.mark.filterwarnings("ignore:invalid .*escape")


class MakesAFolder:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (str(self.path),)


def expected_arrays():
    return {key: (value.float() if key == "brain" else value).detach().numpy() for key, value in STATE.items()}


def saved(form, **beside):
    kind, _, protocol = form.partition(" ")
    if kind == "numpy":
        return pickle.dumps({"model": expected_arrays(), **beside}, int(protocol))
    if kind == "torch":
        return pickle.dumps({"model": STATE, **beside}, int(protocol))
    file = io.BytesIO()
    torch.save(
        {"model": STATE, **beside}, file, pickle, int(protocol or 2), _use_new_zipfile_serialization=kind == "zip"
    )
    return file.getvalue()


sample = cache(saved)


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("files") / "a.pth"

    def read(content):
        path.write_bytes(content)
        return read_checkpoint_file(path)

    return read


def assert_same(found, expected):
    assert found.keys() == expected.keys()
    for key, values in expected.items():
        np.testing.assert_array_equal(found[key], values, strict=True)


@pytest.mark.parametrize("form", FORMS)
def test_each_form_gives_its_tensors_and_skips_the_rest(read, form, tmp_path):
    loop = []
    loop.append(loop)
    beside = {"optimizer": {0: {"step": torch.ones(1, dtype=torch.float64)}, (1, 2): {3}}, "loop": loop}
    beside |= {"args": argparse.Namespace(a=np.float32(1)), "trap": MakesAFolder(tmp_path / "ran"), "meta": {"a": "é"}}
    checkpoint = read(saved(form, **beside))
    assert_same(checkpoint.tensors, expected_arrays())
    assert checkpoint.meta == {"a": "é"} and not (tmp_path / "ran").exists()


def test_safetensors_of_every_type(read):
    content = safetensors.torch.save({key: value.detach().clone().contiguous() for key, value in STATE.items()})
    assert_same(read(content).tensors, expected_arrays())


def test_an_array_as_python_2_pickled_it(read):
    content = (
        b"\x80\x02}U\x01wcnumpy.core.multiarray\n_reconstruct\ncnumpy\nndarray\nK\x00\x85U\x01b\x87R(K\x01K\x02\x85"
        b"cnumpy\ndtype\nU\x02f4K\x00K\x01\x87R(K\x03U\x01>NNNJ\xff\xff\xff\xffJ\xff\xff\xff\xffK\x00tb\x89U\x08"
        + struct.pack(">2f", 1.5, -2)
        + b"tbs."
    )
    assert_same(read(content).tensors, {"w": np.float32([1.5, -2])})


@pytest.mark.parametrize("project", ["detectron2", "mmdetection"])
def test_a_file_that_the_projects_trainer_wrote(project):
    checkpoint = read_checkpoint_file(RECORDED / project / "small/small.pth")
    assert_same(checkpoint.tensors, dict(np.load(RECORDED / project / "small/small.npz")))
    assert project == "detectron2" or checkpoint.meta["dataset_meta"]["classes"] == ("cat", "dög")


@settings(max_examples=300)
@given(st.sampled_from(FORMS), st.floats(0, 1, exclude_max=True))
def test_a_file_that_is_cut_anywhere_is_refused(read, form, share):
    content = sample(form)
    with pytest.raises(ZooError, match=r"a\.pth: "):
        read(content[: int(share * len(content))])


def read_within_memory(read, content):
    """The error's message, if there is one. Any other kind of error fails the test."""
    tracemalloc.start()
    try:
        read(content)
    except ZooError as error:
        assert "a.pth: " in str(error) and len(str(error)) < 1000
        return str(error)
    finally:
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak < 20e6
    return None


@pytest.mark.full
@settings(max_examples=500)
@given(st.sampled_from(FORMS), st.lists(st.tuples(st.integers(0, 3000), st.binary(min_size=1, max_size=4)), max_size=4))
def test_a_file_with_altered_bytes_is_read_or_refused(read, form, changes):
    content = bytearray(sample(form))
    for place, new in changes:
        place %= len(content)
        content[place : place + len(new)] = new
    read_within_memory(read, bytes(content))


TENSOR = b"ctorch._utils\n_rebuild_tensor_v2\n"
PIECES = [bytes([opcode]) for opcode in b"(})]N012sutaeRbQ\x81\x85\x86\x87\x88\x8f\x90\x91\x93\x94"]
PIECES += [b"h\x00", b"h\x01", b"K\x02", b"J\xff\xff\xff\x7f", b"\x8c\x05model", b"\x8c\x04meta", TENSOR]


@settings(max_examples=500)
@given(st.lists(st.sampled_from(PIECES), max_size=30))
def test_any_sequence_of_opcodes_is_refused(read, pieces):
    assert read_within_memory(read, b"\x80\x04}\x94\x8c\x05model" + b"".join(pieces) + b"s.")


def zipped(**entries):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in entries.items():
            archive.writestr(f"a/{name}", content)
    return file.getvalue()


def one_tensor(size, stride, values=bytes(8)):
    storage = b"(\x8c\x07storagectorch\nFloatStorage\n\x8c\x010\x8c\x03cpuK\x02tQ"
    shape = b"".join(b"J" + struct.pack("<i", number) + b"\x85" for number in (size, stride))
    return zipped(
        **{"data.pkl": b"\x80\x04}\x8c\x01w" + TENSOR + b"(" + storage + b"K\x00" + shape + b"tRs.", "data/0": values}
    )


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"\x80\x04\x8e" + struct.pack("<Q", 2**40) + b".", "announces 1099511627776 bytes"),
        (b"\x80\x04Nr\xff\xff\xff\x7f.", "holds no state dict"),
        (b"\x80\x04}\x94\x8c\x05modelh\x00s.", "holds itself"),
        (b"\x80\x04}N" + b"2\x86" * 200 + b"Ns.", "holds no state dict"),
        (b"\x80\x04}N" + b"\x85" * 50_000 + b"Ns.", "holds no state dict"),
        (one_tensor(2**31 - 1, 0), "over the limit of 10 MB"),
        (one_tensor(2, 1000), "the tensor 'w' is damaged"),
        (one_tensor(2, -1), "its shape is impossible"),
        (one_tensor(2, 1, bytes(50_000_000)), "over the limit of 10 MB"),
        (zipped(**{"model.pth": b""}), "unpack it first"),
        (pickle.dumps({"w": np.array([None])}), "not an array of numbers"),
        (pickle.dumps({"blobs": {}}), "Caffe2"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_hostile_file_is_refused_by_its_cause(read, content, cause):
    assert cause in read_within_memory(read, content)


def test_many_arrays_of_one_payload_are_refused(read):
    rebuild, arguments, state = np.zeros(100_000, np.float32).__reduce__()
    state = (*state[:-1], state[-1].decode("latin1"))
    sharing = type("Sharing", (), {"__reduce__": lambda _: (rebuild, arguments, state)})
    assert "over the limit" in read_within_memory(read, pickle.dumps({str(key): sharing() for key in range(3000)}))


def test_a_zip_without_checksums(read):
    torch.serialization.set_crc32_options(False)
    try:
        content = saved("zip")
    finally:
        torch.serialization.set_crc32_options(True)
    assert_same(read(content).tensors, expected_arrays())


def test_the_handmade_tensor_is_a_real_one(read):
    assert_same(read(one_tensor(2, 1)).tensors, {"w": np.zeros(2, np.float32)})


def test_an_endless_pickle_is_refused(read):
    with pytest.raises(ZooError, match="over the limit of 2,000,000 steps"):
        read(b"\x80\x04" + b"N0" * 1_000_001)
