"""What the files promise, at sizes and batches that no export has seen."""

import shutil
import zipfile
from functools import partial

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from small_graphs import small_graph
from support import (
    CAMERA,
    FEW_LEVELS,
    LITE,
    MINI,
    MINI_BOTH,
    OUTPUTS,
    assert_agree,
    assert_holds_no_path,
    eager,
    lite,
    mini,
    photo,
    python,
    run,
    small,
    small_file,
    unfiltered,
)

import zoo
from zoo.engine_choice import open_engine
from zoo.export.model_files import catalogue_file
from zoo.export.torch_graphs import scripted
from zoo.formats import read_contract
from zoo.inference.engine import detections_in_row
from zoo.markers import RECORD
from zoo.registry.catalogue import manifests_of
from zoo.registry.image_sizes import resized_size
from zoo.registry.presets import Preset
from zoo.registry.state_hash import state_hash
from zoo.validation.probes import Probe
from zoo.validation.reference import Reference
from zoo.validation.strict import StrictJudge
from zoo.validation.validate import validate

VARIANTS = ["onnx", "torchscript"]
HEAD_OUTPUTS = {"faster": [], "mask": ["masks"], "keypoint": ["keypoints"], "maskkeypoint": ["masks", "keypoints"]}


@pytest.mark.parametrize("family", HEAD_OUTPUTS)
def test_each_bundled_graph_is_of_todays_weights_and_has_its_heads_outputs(family):
    name = f"{family}rcnn_resnet18_fpn_lite"
    path = catalogue_file(name, "onnx")
    contract = read_contract(path)
    assert contract.metadata == manifests_of(name)[0].metadata(name), "run `make graphs`"
    assert contract.checkpoint_sha256 == state_hash(lite(family).state_dict()), "run `make graphs`"
    assert "other_weights" not in contract.validation, "run `make graphs`"
    engine = open_engine(path)
    outputs = [port.name for port in engine.session.get_outputs()]
    assert outputs == ["boxes", "scores", "labels", "num_detections", *HEAD_OUTPUTS[family]]
    assert_agree(run(engine, photo())[0], eager(lite(family), photo()), least=5)


@pytest.mark.full
def test_the_bundled_graph_passes_validation_in_openvino():
    assert validate(small_file(), small("maskkeypoint"), runtime="openvino")["detections"] > 50


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize(
    "size", [(480, 640), (333, 501), (33, 47), (64, 2000), pytest.param((1, 1), marks=pytest.mark.full), (3000, 4000)]
)
def test_any_size_agrees_in_the_pixels_passed_in(engine, variant, size):
    is_photo = size[0] > 64
    thresholds = {"score_threshold": 0.05 if is_photo else 0.0, "nms_threshold": 0.5}  # so that each has detections
    probe, judge = Probe("a photo", photo(*size), is_photo), StrictJudge(OUTPUTS)
    expected = partial(Reference(mini("maskkeypoint")), probe, thresholds)
    found = run(engine(variant, thresholds["score_threshold"]), probe.image)[0]
    judge.add(probe, found, expected(), expected)
    assert len(judge.verdict()["excused_ties"]) < len(found["scores"]) and len(found["scores"]) >= 3
    assert (found["boxes"] >= 0).all() and (found["boxes"] <= np.tile(size[::-1], 2) * (1 + 1e-6)).all()
    assert found["boxes"][:, 3].max() > 0.5 * size[0]


@pytest.mark.full
def test_every_variant_resizes_alike(engine):
    proto = small_graph()[0]
    resize = next(node for node in proto.graph.node if node.op_type == "Resize")
    front = onnx.utils.Extractor(onnx.shape_inference.infer_shapes(proto)).extract_model(["images"], resize.output[:1])
    session, scripted = onnxruntime.InferenceSession(front.SerializeToString()), engine("torchscript").module
    assert resized_size(427, 640, 480, 800) == [480, 719] and resized_size(375, 500, 800, 1333) == [800, 1066]
    for short in range(200, 552, 13):
        for size in [(short, short), (short, short * 4 // 3), (short * 5 // 2, short)]:
            image, pixels = np.zeros((1, *size, 3), np.uint8), torch.zeros(1, 3, *size)
            resized = (
                session.run(None, {"images": image})[0],
                scripted.transform(pixels, 224),
                mini("faster").transform(pixels, 224),
            )
            sides = {tuple(each.shape[2:]) for each in resized}
            assert len(sides) == 1 and (min(*sides) == 224 or max(*sides) == 320)


@pytest.mark.parametrize("variant", VARIANTS)
def test_an_image_does_not_depend_on_its_batch(engine, variant):
    a, b = photo(300, 400), photo(300, 400, CAMERA)
    images, model = [a, b, a[:, ::-1], b[:, ::-1], np.roll(a, 150, 1)], engine(variant)
    alone = [run(model, image)[0] for image in images]
    for count in (2, 5):
        for found, expected in zip(run(model, *images[:count]), alone, strict=False):
            assert_agree(found, expected)


@pytest.fixture(scope="module")
def strict_file(tmp_path_factory):
    """Exported in training mode, with a high threshold and more anchors than TensorRT takes."""
    settings = {"box_score_thresh": 0.7, "rpn_pre_nms_top_n_test": 8000, "backbone_norm": "batch"}
    model = zoo.create_model(MINI["mask"], **settings)
    path = tmp_path_factory.mktemp("strict") / "strict.onnx"
    return model, path, export_in_training_mode(model, path)


def export_in_training_mode(model, path):
    before = {key: value.clone() for key, value in model.train().state_dict().items()}
    report = zoo.export_model(model, path)
    assert all(module.training for module in model.modules()) and model.rpn.head.cls_logits.weight.requires_grad
    torch.testing.assert_close(model.state_dict(), before, atol=0, rtol=0)
    model.eval()
    return report


@pytest.mark.xdist_group("strict")
@pytest.mark.full
def test_a_high_threshold_many_anchors_and_training_mode_export(strict_file):
    model, path, report = strict_file
    found = run(open_engine(path), photo())[0]
    assert_agree(found, eager(model, photo()))
    assert found["scores"].min() > 0.7 and len(found["scores"]) < len(eager(mini("mask"), photo())["scores"])
    assert len(report["warnings"]) == 1 and "TensorRT will not accept" in report["warnings"][0]
    assert read_contract(path).validation == report and [
        each.name for each in path.parent.iterdir() if each.name != RECORD
    ] == [path.name]


@pytest.mark.xdist_group("strict")
@pytest.mark.full
@pytest.mark.parametrize("suffix", [".onnx", ".pt"])
def test_a_blank_image_between_photos(strict_file, suffix, tmp_path):
    model, path, _ = strict_file
    if suffix == ".pt":
        export_in_training_mode(model, path := tmp_path / "strict.pt")
    session, image = open_engine(path), photo()
    first, nothing = (session({"images": each[None]}) for each in (image, image * 0))
    assert {name: (each.shape, each.dtype) for name, each in nothing.items()} == {
        name: (each.shape, each.dtype) for name, each in first.items()
    }
    assert not any(each.any() for each in nothing.values())
    again, before, blank, after = *run(session, image), *run(session, image, image * 0, image)
    assert not len(blank["scores"])
    for found in (again, before, after):
        assert_agree(found, detections_in_row(first, 0))


def test_no_proposals_at_all():
    model, images = zoo.create_model(MINI_BOTH, rpn_score_thresh=1.0), torch.from_numpy(photo(100, 300))[None]
    outputs = scripted(model, Preset())(images.repeat(2, 1, 1, 1))
    assert len(outputs) == 6 and outputs[0].shape == (2, 100, 4) and not any(each.any() for each in outputs)
    assert all(len(each) == 0 for each in model(images.permute(0, 3, 1, 2))[0].values())


def test_no_proposals_at_all_in_onnx():
    proto = small_graph()[0]
    nms = next(node for node in proto.graph.node if node.op_type == "NonMaxSuppression")
    proto.graph.initializer.append(onnx.numpy_helper.from_array(np.float32([1e9]), "unreachable"))
    nms.input[4] = "unreachable"
    outputs = onnxruntime.InferenceSession(proto.SerializeToString()).run(None, {"images": np.stack([photo()] * 2)})
    assert outputs[-1].shape[:2] == (2, 100) and not any(each.any() for each in outputs)


@pytest.mark.parametrize("variant", VARIANTS)
def test_a_keypoints_third_column_is_a_confidence(engine, variant):
    found = run(engine(variant), photo())[0]
    assert_agree(found, eager(mini("maskkeypoint"), photo()), least=7)
    confidence = found["keypoints"][..., 2]
    assert 0 <= confidence.min() < 0.2 and 0.5 < confidence.max() <= 1


LOADERS = {
    ".pt": 'torch.jit.load("model.pt", _extra_files=files)',
    ".pt2": 'torch.export.load("model.pt2", extra_files=files).module()',
}


def run_with_torch_alone(path, calls):
    """Return the detections for each call's arguments, from a process that has only torch."""
    torch.save(calls, path.with_name("calls.pt"))
    code = f"""
        import json, torch
        files = {{"rcnn_zoo": ""}}
        module = {LOADERS[path.suffix]}
        torch.save([module(*arguments) for arguments in torch.load("calls.pt")], "out.pt")
        assert json.loads(files["rcnn_zoo"])["validation"]["detections"] >= 10
    """
    python(code, cwd=path.parent, without=["zoo", "torchvision", "onnx"])
    names = ("boxes", "scores", "labels", "num_detections", "masks", "keypoints")
    return [
        detections_in_row({name: each.numpy() for name, each in zip(names, outputs, strict=True)}, 0)
        for outputs in torch.load(path.with_name("out.pt"))
    ]


def contents(path):
    with zipfile.ZipFile(path) as archive:
        return b"".join(map(archive.read, archive.namelist()))


@pytest.mark.full
def test_torchscript_loads_with_torch_alone_and_holds_no_path(tmp_path):
    model = zoo.load_model(MINI_BOTH, **FEW_LEVELS)
    zoo.export_model(model, path := tmp_path / "model.pt")
    (found,) = run_with_torch_alone(path, [[torch.from_numpy(photo())[None]]])
    assert_agree(found, eager(model, photo()))
    assert_holds_no_path(contents(path))


@pytest.mark.full
def test_a_tunable_pt2_that_pastes_masks_loads_with_torch_alone_and_holds_no_path(tmp_path):
    model = zoo.load_model(MINI_BOTH, **FEW_LEVELS, box_detections_per_img=110)
    zoo.export_model(model, path := tmp_path / "model.pt2", paste_masks=True, tunable=True)
    image, counts = photo(90, 90), (0, 1, 2, 101)
    everything = eager(model, image, score_threshold=0, nms_threshold=0.9)
    scores = everything["scores"]
    thresholds = [(scores[count] + scores[count - 1]) / 2 if count else 1.0 for count in counts]
    calls = [[torch.from_numpy(image)[None], torch.tensor(each), torch.tensor(0.9)] for each in thresholds]
    del everything["keypoints"]  # validation has judged them, and knows a tie among so many faint ones
    for count, found in zip(counts, run_with_torch_alone(path, calls), strict=True):
        assert found["masks"].shape == (count, 90, 90) and found["masks"].dtype == bool
        assert found.pop("keypoints").shape == (count, 17, 3)
        assert_agree(found, {name: values[:count] for name, values in everything.items()}, least=count)
    assert found["masks"].any((1, 2)).sum() > 50
    assert_holds_no_path(contents(path))


def test_the_file_alone_knows_its_labels(tmp_path):
    result = unfiltered(shutil.copy(catalogue_file(LITE["faster"], "onnx"), tmp_path / "é copy.onnx"))(photo())
    assert result.names[0] == "person" and result.to_coco()[0]["category_id"] == 1
