"""What the files promise, at sizes and batches that no export has seen."""

import shutil

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from support import CAMERA, LITE, assert_agree, eager, lite, photo, python, run

import zoo
from zoo.catalogue import bundle
from zoo.catalogue.contract import Preset
from zoo.catalogue.models import manifests_of
from zoo.export.agreement import one_picture
from zoo.export.programs import scripted
from zoo.export.validation import validate
from zoo.nn.transform import resized_size
from zoo.opening import describe, obtain
from zoo.registry.checkpoints import state_hash

VARIANTS = ["onnxruntime", "torchscript"]


@pytest.mark.parametrize("family", LITE)
@pytest.mark.parametrize("runtime", ["onnxruntime", "openvino"])
def test_the_bundled_graphs_agree_with_the_code(family, runtime):
    path = obtain(LITE[family], "onnx")
    contract = describe(str(path))
    assert contract.card == manifests_of(LITE[family])[0].card(LITE[family]), "run `make graphs`"
    assert contract.checkpoint_sha256 == state_hash(lite(family).state_dict()), "run `make graphs`"
    assert (bundle.GRAPHS / path.name).stat().st_size < 500_000
    assert validate(path, lite(family), runtime=runtime)["detections"] > 50


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize("size", [(480, 640), (333, 501), (33, 47), (64, 2000), (1, 1), (3000, 4000)])
def test_e1_any_size_agrees_in_the_pixels_passed_in(engine, variant, size):
    found = run(engine("mask", variant), image := photo(*size))[0]
    assert_agree(found, eager(lite("mask"), image), least=size[0] > 64)
    assert (found["boxes"] >= 0).all() and (found["boxes"] <= np.tile(size[::-1], 2) + 1e-3).all()
    assert size[0] <= 64 or found["boxes"][0, 3] > 0.5 * size[0]


def test_e2_every_variant_resizes_alike(engine):
    proto = onnx.load(obtain(LITE["faster"], "onnx"))
    resize = next(node for node in proto.graph.node if node.op_type == "Resize")
    front = onnx.utils.Extractor(onnx.shape_inference.infer_shapes(proto)).extract_model(["images"], resize.output[:1])
    session, scripted = onnxruntime.InferenceSession(front.SerializeToString()), engine("faster", "torchscript").module
    assert resized_size(427, 640, 480, 800) == [480, 719] and resized_size(375, 500, 800, 1333) == [800, 1066]
    for short in range(200, 1201, 37):
        for size in [(short, short), (short, short * 4 // 3), (short * 5 // 2, short)]:
            image, pixels = np.zeros((1, *size, 3), np.uint8), torch.zeros(1, 3, *size)
            resized = (
                session.run(None, {"images": image})[0],
                scripted.transform(pixels, 480),
                lite("faster").transform(pixels, 480),
            )
            sides = {tuple(each.shape[2:]) for each in resized}
            assert len(sides) == 1 and (min(*sides) == 480 or max(*sides) == 800)


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize("family", LITE)
def test_e3_a_picture_does_not_depend_on_its_batch(engine, family, variant):
    a, b = photo(200, 560), photo(200, 560, CAMERA)
    images, model = [a, b, a[:, ::-1], b[:, ::-1], np.roll(a, 150, 1)], engine(family, variant)
    alone = [run(model, image)[0] for image in images]
    for count in (2, 5):
        for found, expected in zip(run(model, *images[:count]), alone, strict=False):
            assert_agree(found, expected)
    if variant == "onnxruntime":
        extra = {"faster": [], "mask": ["masks"], "keypoint": ["keypoints"]}[family]
        assert [port.name for port in model.session.get_outputs()] == [
            "boxes",
            "scores",
            "labels",
            "num_detections",
            *extra,
        ]


@pytest.fixture(scope="module")
def strict_file(tmp_path_factory):
    """Exported in training mode, with a high threshold and more anchors than TensorRT takes."""
    model = zoo.create_model(LITE["keypoint"], box_score_thresh=0.7, rpn_pre_nms_top_n_test=8000, backbone_norm="batch")
    before = {key: value.clone() for key, value in model.train().state_dict().items()}
    path = tmp_path_factory.mktemp("strict") / "strict.onnx"
    report = zoo.export_model(model, path)
    assert all(module.training for module in model.modules()) and model.rpn.head.cls_logits.weight.requires_grad
    torch.testing.assert_close(model.state_dict(), before, atol=0, rtol=0)
    return model.eval(), path, report


@pytest.mark.xdist_group("strict")
def test_e13_e20_e21_a_threshold_many_anchors_and_training_mode(strict_file):
    model, path, report = strict_file
    found = run(zoo.Predictor(path)._engine, photo())[0]
    assert_agree(found, eager(model, photo()))
    assert found["scores"].min() > 0.7 and len(found["scores"]) < len(eager(lite("keypoint"), photo())["scores"])
    assert len(report["warnings"]) == 1 and "TensorRT will not take" in report["warnings"][0]
    assert describe(str(path)).validation == report and [each.name for each in path.parent.iterdir()] == [path.name]
    assert b"site-packages" not in path.read_bytes()


@pytest.mark.xdist_group("strict")
@pytest.mark.parametrize("suffix", [".onnx", ".pt"])
def test_e4_a_blank_picture_between_photos(strict_file, suffix, tmp_path):
    model, path, _ = strict_file
    if suffix == ".pt":
        zoo.export_model(model, path := tmp_path / "strict.pt")
    session, image = zoo.Predictor(path)._engine, photo()
    first, nothing = (session({"images": each[None]}) for each in (image, image * 0))
    assert {name: (each.shape, each.dtype) for name, each in nothing.items()} == {
        name: (each.shape, each.dtype) for name, each in first.items()
    }
    assert not any(each.any() for each in nothing.values())
    again, before, blank, after = *run(session, image), *run(session, image, image * 0, image)
    assert not len(blank["scores"])
    for found in (again, before, after):
        assert_agree(found, one_picture(first, 0))


@pytest.mark.parametrize("family", LITE)
def test_e4_no_proposals_at_all(family):
    model, images = zoo.create_model(LITE[family], rpn_score_thresh=1.0), torch.from_numpy(photo(100, 300))[None]
    outputs = scripted(model, Preset())(images.repeat(2, 1, 1, 1))
    assert outputs[0].shape == (2, 100, 4) and not any(each.any() for each in outputs)
    assert all(len(each) == 0 for each in model(images.permute(0, 3, 1, 2))[0].values())


@pytest.mark.parametrize("family", ["mask", "keypoint"])
def test_e4_no_proposals_at_all_in_onnx(family):
    proto = onnx.load(obtain(LITE[family], "onnx"))
    nms = next(node for node in proto.graph.node if node.op_type == "NonMaxSuppression")
    proto.graph.initializer.append(onnx.numpy_helper.from_array(np.float32([1e9]), "unreachable"))
    nms.input[4] = "unreachable"
    outputs = onnxruntime.InferenceSession(proto.SerializeToString()).run(None, {"images": np.stack([photo()] * 2)})
    assert outputs[-1].shape[:2] == (2, 100) and not any(each.any() for each in outputs)


@pytest.mark.parametrize("variant", VARIANTS)
def test_e8_the_third_column_is_a_confidence(engine, variant):
    found = run(engine("keypoint", variant), photo())[0]
    assert_agree(found, eager(lite("keypoint"), photo()), least=7)
    confidence = found["keypoints"][..., 2]
    assert 0 <= confidence.min() < 0.2 and 0.5 < confidence.max() <= 1


def test_e14_torchscript_loads_with_torch_alone(tmp_path):
    zoo.export_model(lite("keypoint"), tmp_path / "model.pt")
    torch.save(torch.from_numpy(photo())[None], tmp_path / "image.pt")
    code = """
        import json, torch
        files = {"rcnn_zoo": ""}
        torch.save(torch.jit.load("model.pt", _extra_files=files)(torch.load("image.pt")), "out.pt")
        assert json.loads(files["rcnn_zoo"])["validation"]["passed"]
    """
    python(code, cwd=tmp_path, without=["zoo", "torchvision", "onnx"])
    names = ("boxes", "scores", "labels", "num_detections", "keypoints")
    outputs = {name: each.numpy() for name, each in zip(names, torch.load(tmp_path / "out.pt"), strict=True)}
    assert_agree(one_picture(outputs, 0), eager(lite("keypoint"), photo()))


def test_e19_the_file_alone_knows_its_labels(tmp_path):
    result = zoo.Predictor(shutil.copy(obtain(LITE["faster"], "onnx"), tmp_path / "é copy.onnx"))(photo())
    assert result.names[0] == "person" and result.to_coco()[0]["category_id"] == 1
