"""Each test is a user's process, in which this package is not installed."""

import re
import shutil
import subprocess

import pytest
import torch
from forks import forked_python
from support import ASTRONAUT, LITE, ORIENTED, ROOT, arrays, assert_agree, eager, lite, photo, python

import zoo

NOT_DECLARED = ["onnx", "onnxruntime", "onnxscript", "huggingface_hub", "rich", "cyclopts", "pycocotools", "matplotlib"]
NOT_DECLARED += ["shapely"]
START = f"""
import socket, sys, torch, torchvision
sys.path[:] = [entry for entry in sys.path if entry != {str(ROOT)!r}]
socket.socket.connect = None  # nothing may be fetched
REPO, NAME, IMAGE = {str(ROOT)!r}, {LITE["mask"]!r}, torchvision.io.decode_image({str(ASTRONAUT)!r})
def load(**arguments):
    return torch.hub.load(REPO, NAME, source="local", **arguments)
def finds_a_person(model):
    return model([IMAGE])[0]["scores"][0] > 0.8
"""


def user(code, folder, run=forked_python, **options):
    return run(START + "if True:" + code, cwd=folder, **options)


@pytest.mark.full
def test_from_a_cache_with_only_the_declared_dependencies(tmp_path):
    cached = tmp_path / "hub" / "OWNER_rcnn-zoo_main"
    archive = subprocess.run(["git", "archive", "-o", tmp_path / "main.tar", "HEAD"], cwd=ROOT)
    if archive.returncode:
        pytest.skip("needs a git checkout")
    shutil.unpack_archive(tmp_path / "main.tar", cached)
    (call,) = re.findall(r'`(torch.hub.load\("OWNER.*?)`', (ROOT / "README.md").read_text())
    code = f"""
        name = NAME
        model = {call}
        assert finds_a_person(model) and "OWNER_rcnn-zoo_main" in sys.modules["zoo"].__file__
        assert torch.hub.list("OWNER/rcnn-zoo:main") == {sorted([*zoo.list_models(), "custom"])}
        sys.modules["zoo"].save_model(model, "run/best.safetensors")
        assert finds_a_person(torch.hub.load("OWNER/rcnn-zoo:main", "custom", "run"))
        assert "variant" in (text := torch.hub.help("OWNER/rcnn-zoo:main", NAME)) and "mask 0." in text
        for name in (NAME, "fasterrcnn_mobilenet_v3_large_fpn", "cascade_maskrcnn_resnet50_fpn_detectron2_3x"):
            assert not torch.hub.load("OWNER/rcnn-zoo:main", name, weights=None).training
        assert torch.hub.load("OWNER/rcnn-zoo:main", NAME, variant="torchscript")(IMAGE.permute(1, 2, 0)[None])[3] > 0
        oriented = torch.hub.load("OWNER/rcnn-zoo:main", {ORIENTED!r})
        assert finds_a_person(oriented) and oriented([IMAGE])[0]["rotated_boxes"].shape[1] == 5
        import zoo
        try:
            zoo.export_model(model, "a.onnx")
        except zoo.ZooError as error:
            print(error)
    """
    printed = user(code, tmp_path, run=python, env={"TORCH_HOME": tmp_path}, without=NOT_DECLARED)
    assert "Export needs onnx, onnxruntime, onnxscript" in printed
    files = [path for path in cached.rglob("*") if "pycache" not in str(path) and "_nano" not in path.name]
    sizes = [path.stat().st_size for path in files if path.is_file()]  # a folder's size is the file system's
    assert sum(sizes) < 45e6  # the nano model's files have a limit of their own


@pytest.mark.full
def test_a_missing_dependency_is_named_by_hub(tmp_path):
    assert "Missing dependencies: yaml" in user("\n load()", tmp_path, without=["yaml"], check=False).stderr


@pytest.mark.parametrize("first", ["import models, utils, zoo", "pass"], ids=["before", "after"])
@pytest.mark.full
def test_the_callers_own_modules_stay_theirs(tmp_path, first):
    for name in ("models.py", "utils.py", "zoo/__init__.py"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text("MINE = True")
    code = f"""
        {first}
        assert finds_a_person(load())
        assert load(variant="onnx")({str(ASTRONAUT)!r}).names[0] == "person"
        import models, utils, zoo
        assert models.MINE and utils.MINE and zoo.MINE
    """
    user(code, tmp_path)


@pytest.mark.full
def test_another_version_of_ours_is_not_used_but_can_take_the_model(tmp_path):
    shutil.copytree(ROOT / "zoo", tmp_path / "zoo")
    for name in ("models", "weights"):
        (tmp_path / name).symlink_to(ROOT / name)
    (tmp_path / "zoo" / "another_version.py").touch()
    code = """
        import inspect, zoo
        assert inspect.getfile(type(model := load())).startswith(REPO) and not zoo.__file__.startswith(REPO)
        zoo.save_model(model, "a.safetensors")
        assert finds_a_person(zoo.load_model("a.safetensors"))
    """
    user(code, tmp_path)


@pytest.mark.full
def test_a_loaded_model_is_copied_trained_and_exported_after_the_call(tmp_path):
    code = """
        import copy
        few = {"box_batch_size_per_image": 32, "rpn_post_nms_top_n_test": 30, "box_detections_per_img": 5}
        model = copy.deepcopy(load(min_size=160, max_size=224, **few)).train()
        assert REPO not in sys.path
        target = {"boxes": torch.tensor([[20.0, 15, 360, 500]]), "labels": torch.tensor([1]), "masks": IMAGE[:1] > 99}
        sum(model([IMAGE], [target]).values()).backward()
        torch.optim.SGD(model.parameters(), 1e-4).step()
        import zoo
        assert zoo.export_model(model, "a.pt")["detections"]
    """
    user(code, tmp_path)


@pytest.mark.full
def test_arguments():
    def load(**arguments):
        return torch.hub.load(str(ROOT), LITE["faster"], source="local", **arguments)

    trained = lite("faster").rpn.head.cls_logits.weight
    assert load(pretrained=True, progress=False).rpn.head.cls_logits.weight.equal(trained)
    assert not load(pretrained=False, weights_backbone=None).rpn.head.cls_logits.weight.equal(trained)
    model = load(weights="DEFAULT", num_classes=5, box_score_thresh=0.3)
    assert (len(model.label_names), model.roi_heads.score_thresh) == (5, 0.3)
    assert_agree(arrays(load(variant="onnx")(photo(), score_threshold=0.05)), eager(lite("faster"), photo()))
    assert isinstance(load(variant="torchscript"), torch.jit.ScriptModule)
    with pytest.raises(zoo.ZooError, match="Did you mean torchscript"):
        load(variant="script")
