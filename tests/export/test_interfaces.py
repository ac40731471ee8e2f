"""Files that fit a program which is already there: other inputs, and other exporters' inputs and outputs."""

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from converted import Uncaptured
from support import (
    FEW_LEVELS,
    MINI,
    MINI_BOTH,
    SMALL,
    arrays,
    assert_agree,
    eager,
    mini,
    photo,
    refusal,
    run,
    tensor,
    unfiltered,
)
from torchvision.models.detection.anchor_utils import AnchorGenerator
from twins import assert_like_torchvision, torchvision_lite

import zoo
from zoo.export.torch_graphs import scripted
from zoo.registry.presets import Preset

LAYOUT = {"channels_first": True, "float_input": True, "bgr": True}


def ports(session):
    return [(port.type, len(port.shape)) for port in (*session.get_inputs(), *session.get_outputs())]


@pytest.mark.parametrize("key", LAYOUT)
def test_each_input_option_takes_what_it_says(key):
    image = photo(240, 320)
    given = {
        "channels_first": image.transpose(2, 0, 1),
        "float_input": image / np.float32(255),
        "bgr": image[..., ::-1],
    }
    engine = Uncaptured(mini("faster"), **{key: True})
    expected = eager(mini("faster"), image)
    assert_agree(run(engine, image)[0], expected)
    best = engine.run(["boxes"], {"images": given[key][None].copy()})["boxes"][0, 0]
    assert best == pytest.approx(expected["boxes"][0], abs=0.05)


@pytest.mark.parametrize("threshold", [0.05, 1.0])
def test_the_torchvision_preset_gives_what_the_eager_model_gives(threshold):
    model = zoo.create_model(MINI_BOTH, box_score_thresh=threshold)
    engine = Uncaptured(model, "torchvision")
    assert engine.contract.outputs == ("boxes", "labels", "scores", "masks", "keypoints", "keypoints_scores")
    found = engine.graph(tensor(photo(240, 320)))
    with torch.no_grad():
        (expected,) = model([tensor(photo(240, 320))])
    assert (assert_like_torchvision(found, expected, least=threshold < 1) > 0.05).sum() <= 1
    assert len(run(engine, photo(240, 320))[0]["masks"]) == len(expected["scores"])


@pytest.mark.parametrize("settings", [{}, {"resize_antialias": True, "channel_order": "bgr"}])
def test_predictor_prepares_images_for_the_mmdeploy_preset_as_the_model_does(settings):
    model = zoo.create_model(MINI["mask"], **settings)
    assert_agree(run(Uncaptured(model, "mmdeploy"), photo())[0], eager(model, photo()))


def test_the_mmdeploy_preset_has_an_edge_form():
    model = zoo.create_model(MINI["mask"], box_detections_per_img=12)
    image = photo(224, 288)
    assert_agree(run(Uncaptured(model, "mmdeploy", target="edge", size=(224, 288)), image)[0], eager(model, image))


def test_the_mmdeploy_preset_takes_normalised_images_and_counts_labels_from_the_first_class():
    image = photo(224, 288)
    mean, std = np.array([[123.675, 116.28, 103.53], [58.395, 57.12, 57.375]], np.float32)
    engine = Uncaptured(mini("mask"), "mmdeploy")
    found = engine.run(engine.contract.outputs, {"input": ((image - mean) / std).transpose(2, 0, 1)[None]})
    expected = eager(mini("mask"), image)
    count = len(expected["scores"])
    assert {name: (each.dtype, each.shape) for name, each in found.items()} == {
        "dets": (np.float32, (1, 100, 5)),
        "labels": (np.int64, (1, 100)),
        "masks": (np.float32, (1, 100, 28, 28)),
    }
    assert count and not found["labels"].any() and not found["dets"][0, count:].any()
    np.testing.assert_allclose(found["dets"][0, :count], np.c_[expected["boxes"], expected["scores"]], atol=0.01)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["a.onnx", "--preset", "mmdeploy"], "output=keypoints is not supported by the interface mmdeploy"),
        (["a.onnx", "--preset", "torchvision", "--batch", 2], "batch=2 is not supported by the interface"),
        (["a.onnx", "--preset", "torchvision", "--target", "edge"], "a row for each detection"),
        (["a.onnx", "--preset", "torchvision", "--bgr"], "bgr=True is not supported by the interface"),
        (["a.pt", "--preset", "torchvision"], "It is supported by .onnx."),
    ],
)
def test_what_the_other_exporter_cannot_give_is_refused(options, cause):
    assert cause in refusal("export", MINI_BOTH, "-o", *options)


@pytest.mark.full
def test_torchscript_takes_the_input_options_and_refuses_another_type(tmp_path, brief_validation):
    assert zoo.export_model(mini("mask"), tmp_path / "a.pt", **LAYOUT)["detections"]
    with pytest.raises(torch.jit.Error, match=r"float32 \[batch, 3, height, width\]"):
        scripted(mini("faster"), Preset(**LAYOUT))(torch.zeros(1, 3, 64, 64, dtype=torch.uint8))


def torchvision_on_few_levels():
    """Return torchvision's lite model, proposing on its coarse levels and pooling from one, for a short capture."""
    model = torchvision_lite("maskkeypoint", **SMALL, rpn_post_nms_top_n_test=60)
    model.backbone.body.return_layers = {"layer3": "0", "layer4": "1"}
    del model.backbone.fpn.inner_blocks[:2], model.backbone.fpn.layer_blocks[:2]
    model.rpn.anchor_generator = AnchorGenerator(((128,), (256,), (512,)), ((0.5, 1.0, 2.0),) * 3)
    for head in ("box", "mask", "keypoint"):
        getattr(model.roi_heads, f"{head}_roi_pool").featmap_names = ["0"]
    return model.eval()


@pytest.mark.full
@pytest.mark.filterwarnings("ignore")  # of torchvision's own export
def test_the_torchvision_preset_replaces_torchvisions_own_file(tmp_path):
    model = torchvision_on_few_levels()
    axes = {"input_names": ["images"], "dynamic_axes": {"images": [1, 2]}}
    torch.onnx.export(model, ([tensor(photo())],), tmp_path / "theirs.onnx", opset_version=11, dynamo=False, **axes)
    assert zoo.export_model(model, tmp_path / "ours.onnx", "torchvision")["detections"]
    ours, theirs = (onnxruntime.InferenceSession(tmp_path / name) for name in ("ours.onnx", "theirs.onnx"))
    assert ports(ours) == ports(theirs)

    names = [port.name for port in ours.get_outputs()]
    image = photo(448, 576)  # half of each side is whole, so that both files resize it alike
    feed = {"images": tensor(image).numpy()}
    found, expected = (
        dict(zip(names, map(torch.tensor, each.run(None, feed)), strict=True)) for each in (ours, theirs)
    )
    assert (assert_like_torchvision(found, expected, least=3) > 0.05).sum() <= 1
    torch.testing.assert_close(found["masks"], expected["masks"], atol=1e-3, rtol=0)
    assert unfiltered(tmp_path / "ours.onnx")([image, image])[1].boxes == pytest.approx(found["boxes"], abs=0.01)
    assert "score_threshold" in {name for node in onnx.load(tmp_path / "ours.onnx").graph.node for name in node.input}


@pytest.mark.full
def test_the_mmdeploy_preset_validates_and_opens(tmp_path):
    model = zoo.load_model(MINI["mask"], box_detections_per_img=12, **FEW_LEVELS, mask_aligned=True)
    assert zoo.export_model(model, tmp_path / "a.onnx", "mmdeploy", size=(224, 288))["detections"]
    session = onnxruntime.InferenceSession(tmp_path / "a.onnx")
    names = [port.name for port in (*session.get_inputs(), *session.get_outputs())]
    assert names[:4] == ["input", "dets", "labels", "masks"]
    assert_agree(arrays(unfiltered(tmp_path / "a.onnx")(photo(224, 288))), eager(model, photo(224, 288)))
