import json
import re
import shutil
from collections import Counter
from pathlib import Path
from typing import get_args

import pytest
from PIL import Image
from shapes import write_shapes
from support import (
    ASTRONAUT,
    CAMERA,
    LITE,
    MINI,
    arrays,
    assert_agree,
    command,
    eager,
    lite,
    mini_file,
    photo,
    python,
    refusal,
    unfiltered,
)

import zoo
from zoo.cli import COMMANDS, app
from zoo.cli.list_models import Source
from zoo.export.model_files import catalogue_file
from zoo.registry import listing
from zoo.registry.catalogue import manifests_of
from zoo.registry.costs import cost_of

pytestmark = pytest.mark.usefixtures("elsewhere")


def test_help_and_list_import_nothing_heavy():
    code = """
        from zoo.cli import main
        for arguments in (["--help"], ["list"], ["list", "--all"], ["train", "--help"]):
            main(arguments)
    """
    printed = python(code, without=["torch", "numpy", "onnx", "onnxruntime", "PIL", "huggingface_hub"])
    assert all(name in printed for name in zoo.list_models()) and "their owners' figure" in printed
    first_table = printed.partition("start with one of these")[2].partition("\n\n")[0].splitlines()[2:]
    assert len(first_table) == 12 and {line.split()[0] for line in first_table} <= set(zoo.list_models())


def test_list_offers_every_source_of_the_catalogue():
    assert set(get_args(Source)) == {manifests_of(name)[0].source for name in zoo.list_models()}


def test_predict_goes_on_past_a_broken_file_and_keeps_images_of_one_name_apart(capsys):
    for name, source in (("in/a/x.jpg", ASTRONAUT), ("in/b/X.jpg", CAMERA)):
        Path(name).parent.mkdir(parents=True)
        shutil.copy(source, name)
    Path("in/a/broken.jpg").write_bytes(ASTRONAUT.read_bytes()[:3000])
    for _ in range(2):  # the second run must not read the first one's drawings
        assert "1 of 3 images" in refusal("predict", MINI["keypoint"], "in", "-o", "in/out")
    assert "broken.jpg: the image is damaged or cut short" in capsys.readouterr().err
    assert sorted(path.name for path in Path("in/out").glob("[!.]*")) == ["X_2.jpg", "earlier", "results.json", "x.jpg"]
    rows = json.loads(Path("in/out/results.json").read_text())
    assert {row["file_name"] for row in rows} == {"in/a/x.jpg", "in/b/X.jpg"} and len(rows[0]["keypoints"]) == 51


def test_predict_never_draws_over_an_image():
    shutil.copy(ASTRONAUT, "a.jpg")
    Image.open(CAMERA).save("a.png")
    command("predict", MINI["faster"], "a.png", "-o", ".")
    assert Path("a.jpg").read_bytes() == ASTRONAUT.read_bytes() and Path("a.detections.jpg").is_file()


@pytest.mark.usefixtures("brief_validation")
@pytest.mark.parametrize(
    ("format", "suffix"), [("onnx", ".onnx"), ("torchscript", ".pt"), ("safetensors", ".safetensors")]
)
@pytest.mark.full
def test_each_download_describes_itself_and_predicts(format, suffix, capsys):
    command("download", LITE["mask"], "--format", format, "-o", "files")
    (path,) = Path("files").glob("[!.]*")
    assert path.name == LITE["mask"] + suffix
    assert_agree(arrays(unfiltered(path)(photo())), eager(lite("mask"), photo()))
    command("info", path)
    command("predict", path, ASTRONAUT)
    assert "Classes (1): person" in capsys.readouterr().out and json.loads(Path("out/results.json").read_text())
    path.write_text("mine")
    command("download", LITE["mask"], "--format", format, "-o", "files")
    assert Path("files/earlier/1", path.name).read_text() == "mine"


def test_a_damaged_file_in_the_cache_is_made_again():
    whole = (path := catalogue_file(LITE["faster"], "onnx")).read_bytes()
    path.write_bytes(whole[:-9])
    assert catalogue_file(LITE["faster"], "onnx").read_bytes() == whole


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["predict", "maskrcnn_lite", ASTRONAUT], "Did you mean"),
        (["predict", "absent.onnx", ASTRONAUT], "absent.onnx: No such file"),
        (["predict", ASTRONAUT, ASTRONAUT], "not a model file"),
        (["predict", "cut.onnx", ASTRONAUT], "cut.onnx: the ONNX file is damaged or cut short"),
        (["predict", LITE["faster"], "absent.jpg"], "absent.jpg: no such file"),
        (["predict", LITE["faster"], ASTRONAUT, "-o", "cut.onnx"], "cut.onnx: File exists"),
        (["info", "cut.onnx"], "cut.onnx: the ONNX file is damaged"),
        (["validate", "cut.onnx"], "cut.onnx: the ONNX file is damaged"),
        (["eval", LITE["faster"], "--data", "."], "found no annotations"),
        (["export", "runs/best.safetensors", "-o", "a.onnx"], "best.safetensors: No such file"),
        (["export", "mine.yaml", "-o", "a.onnx"], "without weights"),
        (["train", LITE["faster"], "--data", ".", "-o", "run", "--set", "device=cpu"], "Unknown setting 'device'"),
        (["list", "yolo"], "No model matches"),
    ],
)
def test_bad_input_is_named(arguments, cause):
    Path("cut.onnx").write_bytes(catalogue_file(LITE["faster"], "onnx").read_bytes()[:50_000])
    assert cause in refusal(*arguments)


def test_without_torch_torchscript_says_what_to_install():
    arguments = "download", "maskrcnn_resnet50_fpn", "--format", "torchscript"
    done = python("from zoo.cli import main; main()", *arguments, without=["torch"], check=False)
    assert done.returncode == 1 and "install 'rcnn-zoo[torch]'" in done.stderr and "Traceback" not in done.stderr


def test_list_filters_and_sorts(capsys):
    def listed(*options):
        command("list", *options)
        return [line.split() for line in capsys.readouterr().out.partition("\n\n")[0].splitlines()[2:]]

    rows = listed("--finds", "Traffic_Light", "--task", "mask", "--source", "detectron2")
    assert len(rows) == 18
    assert all(re.search("(mask|pointrend)rcnn", row[0]) and row[-1] == "detectron2" for row in rows)
    mask_aps = [float(row[-5]) for row in rows]
    assert mask_aps == sorted(mask_aps, reverse=True)
    assert [row[0] for row in listed("lite", "--task", "box", "--finds", "person")] == [LITE["faster"]]
    assert "No model matches" in refusal("list", "--finds", "car", "--task", "keypoint")
    assert "Did you mean car" in refusal("list", "--finds", "cars")


@pytest.mark.full
def test_bench_times_every_variant(capsys):
    command("bench", MINI["faster"], "--rounds", 1, "--samples", CAMERA)
    rows = [line.split() for line in capsys.readouterr().out.splitlines()[1:]]
    assert [row[0] for row in rows] == ["eager", "torchscript", "onnxruntime", "openvino"]
    assert len({row[-1] for row in rows}) == 1 and int(rows[0][-1]) > 0


def test_eval_never_writes_over_the_labels(tmp_path):
    data = write_shapes(tmp_path / "data", 2)
    assert "labels.json: is an input" in refusal("eval", LITE["faster"], "--data", data, "--json", data / "labels.json")


def test_list_leads_with_a_fast_a_balanced_and_a_best_model_that_know_every_class(capsys):
    command("list", "--finds", "car,dog", "--finds", "bus")
    picks, *_ = capsys.readouterr().out.split("\n\n")
    rows = [line for line in picks.splitlines() if "Masks, " in line]
    assert [line.split("Masks, ")[1].split()[0] for line in rows] == ["fast", "balanced", "best"]
    assert "Keypoints" not in picks and all(re.search(r"\d× +\d+ MB$", line) for line in rows)
    command("list", "--finds", "car,toothpick")
    assert "80 classes" not in capsys.readouterr().out
    command("info", "maskrcnn_resnet50_fpn")
    assert re.search(r"Time on a CPU: [\d.]+× .* Download: 178 MB", capsys.readouterr().out)


def test_every_model_has_its_costs_and_each_pick_is_slower_and_better_than_the_one_before():
    assert all(cost_of(name).time > 0 for name in zoo.list_models())
    for task, names in listing.RECOMMENDED.items():
        times = [cost_of(name).time for name in names]
        figures = [manifests_of(name)[0].models[name][listing.KIND_OF_TASK[task]] for name in names]
        assert times == sorted(times) and figures == sorted(figures)


def test_list_fits_one_screen_and_shows_what_works_offline(capsys):
    command("list")
    printed = capsys.readouterr().out
    lines = printed.splitlines()
    assert len(lines) <= 24 and max(map(len, lines)) <= 100
    offline, downloaded, notes = printed.split("\n\n")
    assert "work offline" in offline and "download their weights" in downloaded
    bundled = {name for name in zoo.list_models() if manifests_of(name)[0].source == "bundled"}
    recommended = {name for names in listing.RECOMMENDED.values() for name in names}
    title, _, *lite_rows = offline.splitlines()
    assert {line.split()[0] for line in lite_rows} | set(zoo.list_models("*nano*")) == bundled
    assert "`list nano`" in title
    assert {line.split()[0] for line in downloaded.splitlines()[2:]} == recommended - bundled
    assert f"`rcnn-zoo list --all` lists all {len(zoo.list_models())} models" in notes


@pytest.mark.parametrize("options", [["--all"], ["*"], ["rcnn"], ["--sort", "time"], ["--sort", "rotated"]])
def test_list_with_a_pattern_or_an_option_shows_every_match(options, capsys):
    command("list", *options)
    printed = capsys.readouterr().out
    assert set(zoo.list_models()) <= set(printed.split())
    assert max(map(len, printed.splitlines())) <= 100


def test_check_accepts_the_data_with_or_without_its_option(tmp_path, capsys):
    write_shapes(tmp_path / "trees", 2)
    command("check", "--data", "trees")
    with_option = capsys.readouterr().out
    command("check", "trees", "--overwrite")
    assert capsys.readouterr().out == with_option and "No faults" in with_option


@pytest.mark.parametrize(("name", "part"), [("yolo", "rcnn"), ("lite", "_lite"), ("Swin", "_swin_")])
def test_an_unknown_model_gets_a_few_names_and_the_way_to_the_rest(name, part):
    message = refusal("info", name)
    suggested = [word for word in re.findall(r"\w+", message) if word in zoo.list_models()]
    assert len(suggested) == 3 and part in suggested[0] and "rcnn-zoo list --all" in message


def test_counts_of_one_are_singular(tmp_path, capsys):
    data = write_shapes(tmp_path / "data", 1)
    Path("results.json").write_text("[]")
    command("eval", "results.json", "--data", data)
    assert "\n1 image.\n" in capsys.readouterr().out
    command("bench", mini_file("faster"), "--runtime", "onnxruntime", "--rounds", 1, "--samples", CAMERA)
    assert capsys.readouterr().out.startswith("1 image, 1 round ")
    assert "--rounds must be" in refusal("bench", MINI["faster"], "--rounds", 0)


@pytest.mark.parametrize("name", [function.__name__.rstrip("_") for function in COMMANDS])
def test_every_option_has_help_and_no_group_of_options_is_long(name):
    arguments = app[name].assemble_argument_collection(parse_docstring=True)
    options = [argument for argument in arguments if not argument.children]
    assert all(option.parameter.help and "\n" not in option.parameter.help for option in options)
    group_sizes = Counter(option.parameter.group[0].name for option in options)
    assert max(group_sizes.values()) <= 8
