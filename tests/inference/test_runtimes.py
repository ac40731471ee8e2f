"""Opening each runtime's files. tests/runtimes writes and runs them, where their converters are installed."""

import pytest
from support import ASTRONAUT, BOTH, arrays, assert_agree, eager, mini, mini_file, photo, refusal, unfiltered

import zoo
from zoo.files import atomic
from zoo.formats import backends, read_contract
from zoo.formats.mlpackage import MlPackage
from zoo.validation.validate import validate

STARTS = {"tflite": b"\x1c\0\0\0TFL3", "pte": b"\x1c\0\0\0ET12"}


@pytest.mark.full
def test_the_default_file_runs_and_validates_in_opencv():
    found = unfiltered(mini_file(), runtime="opencv")(photo())
    assert_agree(arrays(found), eager(mini("maskkeypoint"), photo()), least=3)
    assert validate(mini_file(), mini("maskkeypoint"), runtime="opencv")["detections"] > 20


@pytest.mark.parametrize("format", STARTS)
def test_a_description_is_read_without_the_runtime_and_a_cut_file_is_named(format, tmp_path):
    path = tmp_path / f"a.{format}"
    contract = read_contract(mini_file())
    backends()[format].save(STARTS[format] + bytes(999), contract, path)
    assert read_contract(path) == contract
    assert f"runtime=opencv is not supported by .{format}" in refusal("predict", path, ASTRONAUT, "--runtime", "opencv")
    path.write_bytes(path.read_bytes()[:-100])
    assert f"{path}: it has no 'rcnn_zoo' description. It is cut short" in refusal("info", path)


def test_a_folder_that_is_no_package_of_ours_is_named(tmp_path, monkeypatch):
    monkeypatch.setattr(MlPackage, "runs_here", lambda _: False)
    (path := tmp_path / "a.mlpackage").mkdir()
    assert "damaged or cut short" in refusal("info", path)
    with pytest.raises(zoo.ZooError, match="only on macOS"):
        zoo.Predictor(path)


def test_a_folder_is_replaced_whole_or_not_at_all(tmp_path):
    def write(name, fails=False):
        with atomic(tmp_path / "a.mlpackage") as draft:
            draft.mkdir()
            (draft / name).touch()
            assert not fails

    write("first")
    write("second")
    with pytest.raises(AssertionError):
        write("third", fails=True)
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["a.mlpackage", "second"]


def test_a_name_in_a_phones_runtime_is_told_to_export():
    with pytest.raises(zoo.ZooError, match=r"-o model\.tflite"):
        zoo.Predictor(BOTH, runtime="litert")
