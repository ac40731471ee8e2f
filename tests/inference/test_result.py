import io
import json
import multiprocessing
import pickle
import shutil
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis.extra.numpy import arrays as random_arrays
from PIL import Image
from pycocotools import mask as coco_mask
from recordings import write_checkpoint
from support import (
    ASTRONAUT,
    BOTH,
    CAMERA,
    FEW_LEVELS,
    MINI,
    MINI_BOTH,
    PHOTOS,
    SMALL,
    arrays,
    assert_agree,
    eager,
    mini_file,
    photo,
    unfiltered,
)
from twins import conditioned

import zoo
from zoo.boxes.upright import box_iou
from zoo.data.masks import to_pixels, to_rle
from zoo.media.masks import run_lengths
from zoo.media.outlines import joined, outlines_of


@pytest.fixture(scope="module")
def predictor():
    return unfiltered(mini_file())


def test_indexing_keeps_every_output(predictor):
    result = predictor(ASTRONAUT)
    assert len(result) >= 3 and [len(each) for each in result] == [1] * len(result)
    for which, rows in ((-1, [len(result) - 1]), (slice(1, 3), [1, 2]), ([2, 0], [2, 0]), (result.scores > 2, [])):
        for name, values in arrays(result[which]).items():
            np.testing.assert_array_equal(values, getattr(result, name)[rows])


def test_crops_dicts_notebooks_and_supervision(predictor):
    result = predictor(photo())
    x1, y1, x2, y2 = result.boxes[0]
    np.testing.assert_array_equal(result.crops()[0], photo()[int(y1) : int(np.ceil(y2)), int(x1) : int(np.ceil(x2))])
    document = json.loads(json.dumps(result.to_dict()))
    assert (document["height"], document["width"], len(document["detections"])) == (375, 512, len(result))
    assert list(document["detections"][0]) == ["name", "label", "score", "box", "polygons", "keypoints"]
    assert Image.open(io.BytesIO(result._repr_jpeg_())).size == (512, 375)
    detections = result.to_supervision()
    assert (detections.xyxy == result.boxes).all() and (detections.mask == result.pasted_masks()).all()
    assert detections["class_name"][0] == "person" and len(result[:0].to_supervision()) == 0


@settings(max_examples=200)
@given(random_arrays(bool, (6, 7)))
def test_polygons_and_run_lengths_hold_exactly_the_masks_pixels(inside):
    for size, top, left in (((6, 7), 0, 0), ((12, 9), 4, 2)):
        window = np.s_[top : top + 6, left : left + 7]
        canvas = np.zeros(size, np.uint8, order="F")
        canvas[window] = inside
        assert run_lengths(window, inside, size) == coco_mask.encode(canvas)["counts"].decode()
        parts = outlines_of(window, inside)
        assert bool(parts) == inside.any()
        if parts:
            np.testing.assert_array_equal(to_pixels(to_rle(tuple(part.ravel() for part in parts), *size)), canvas)
            np.testing.assert_array_equal(to_pixels(to_rle((joined(parts).ravel(),), *size)), canvas)


def test_bytes_and_patterns(predictor, tmp_path):
    assert_agree(arrays(predictor(ASTRONAUT.read_bytes())), arrays(predictor(ASTRONAUT)))
    assert predictor(bytearray(CAMERA.read_bytes())).draw().size == Image.open(CAMERA).size
    assert [result.path for result in predictor(str(PHOTOS / "*"))] == [ASTRONAUT, CAMERA]
    assert isinstance(predictor(shutil.copy(ASTRONAUT, tmp_path / "a[1].jpg")), zoo.Result)
    for bad, cause in ((b"text", "4 bytes: not an image"), (tmp_path / "*.png", "matches no image")):
        with pytest.raises(zoo.ZooError, match=cause):
            predictor(bad)


def test_a_predictor_works_in_a_process_pool(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    predictor = zoo.Predictor(shutil.copy(mini_file(), "a.onnx"), score_threshold=0.1, threads=1)
    monkeypatch.chdir(PHOTOS)
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        for path, result in zip([ASTRONAUT, CAMERA], pool.map(predictor, [ASTRONAUT, CAMERA]), strict=True):
            assert_agree(arrays(result), arrays(predictor(path)))
    eager_predictor = zoo.Predictor(zoo.create_model(MINI_BOTH), score_threshold=0.05)
    assert_agree(arrays(pickle.loads(pickle.dumps(eager_predictor))(photo())), arrays(eager_predictor(photo())))


def test_only_the_named_classes_are_kept(tmp_path):
    path = write_checkpoint("mmdetection/mask", tmp_path)
    every = unfiltered(path)(photo())
    assert len(set(every.names)) > 1
    assert_agree(arrays(unfiltered(path, classes=["decoy"])(photo())), arrays(every[every.labels == 2]))
    with pytest.raises(zoo.ZooError, match="Did you mean person"):
        zoo.Predictor(path, classes="persons")


@pytest.mark.full
def test_with_class_agnostic_nms_no_two_boxes_overlap_in_eager_or_in_a_filled_graph(tmp_path):
    zoo.save_model(
        conditioned(BOTH, num_classes=5, **SMALL, box_detections_per_img=30), path := tmp_path / "a.safetensors"
    )
    for agnostic in (False, True):
        found = unfiltered(path, class_agnostic_nms=agnostic, runtime="onnxruntime")(photo())
        assert_agree(arrays(found), eager(zoo.load_model(path, class_agnostic_nms=agnostic), photo()), least=20)
        assert (np.triu(box_iou(found.boxes, found.boxes), 1).max() <= 0.5) == agnostic


def test_an_export_can_add_class_scores_and_embeddings(tmp_path):
    model = zoo.load_model(MINI["mask"], **FEW_LEVELS, extra_outputs=["embeddings", "class_scores"])
    zoo.export_model(model, tmp_path / "a.pt", size=photo().shape[:2], batch=1)
    predictor = unfiltered(tmp_path / "a.pt")
    assert predictor._runner.contract.outputs[3:] == ("num_detections", "masks", "class_scores", "embeddings")
    result = predictor(photo())
    assert len(result) >= 3 and len(result.to_coco()[0]["embeddings"]) == 64
    np.testing.assert_allclose(result.class_scores[np.arange(len(result)), result.labels], result.scores, atol=1e-6)
    layer = model.roi_heads.box_predictor.cls_score
    odds = np.exp(result.embeddings @ layer.weight.detach().numpy().T + layer.bias.detach().numpy())
    np.testing.assert_allclose(odds / odds.sum(1, keepdims=True), result.class_scores, atol=1e-4)
