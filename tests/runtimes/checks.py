"""What every runtime's file must do. Each test file here needs its own environment: see `make test-runtimes`."""

import json

from support import (
    ASTRONAUT,
    FEW_LEVELS,
    MINI,
    NANO,
    ROOT,
    SMALL,
    arrays,
    assert_agree,
    command,
    eager,
    photo,
    python,
    unfiltered,
)

import zoo
from zoo.files import files_in

SIZE = 240, 320
FEW = SMALL | {"box_detections_per_img": 12}


def assert_no_path_of_this_machine(path):
    for file in files_in(path) if path.is_dir() else [path]:
        content = file.read_bytes()
        assert str(ROOT).encode() not in content and str(path.parent).encode() not in content


def assert_opens_everywhere(path, model, runtime, capsys):
    assert_no_path_of_this_machine(path)
    assert_agree(arrays(unfiltered(path)(photo(*SIZE))), eager(model, photo(*SIZE)), least=3)
    assert "overflow: int" in python("from zoo.cli import main; main()", "info", path, without=["torch"])

    zoo.save_model(model, path.with_suffix(".safetensors"))
    command("validate", path)
    assert f"Validated in {runtime}" in capsys.readouterr().out
    command("predict", path, ASTRONAUT, "-o", path.parent / "out")
    assert json.loads((path.parent / "out/results.json").read_bytes())[0]["score"] > 0.8
    command("bench", path, "--rounds", 1)
    assert runtime in capsys.readouterr().out

    command("predict", path, ASTRONAUT, "--format", "coco-dataset", "-o", path.parent / "model_labelled")
    command("eval", path, "--data", path.parent / "model_labelled/coco-dataset")
    assert "1.000" in capsys.readouterr().out


def export_oriented(path):
    model = zoo.load_model(MINI["oriented"], rpn_post_nms_top_n_test=100, **FEW_LEVELS)
    return zoo.export_model(model, path, size=(224, 288))


def export_nano(path):
    return zoo.export_model(zoo.create_model(NANO["maskkeypoint"], **FEW), path, size=SIZE)
