import io
import tracemalloc

import numpy as np
import onnxruntime
import pytest
from PIL import ExifTags, Image
from pycocotools.mask import encode
from support import (
    ASTRONAUT,
    CAMERA,
    LITE,
    MINI,
    PHOTOS,
    arrays,
    assert_agree,
    eager,
    linux_only,
    mini,
    mini_file,
    photo,
    python,
    tensor,
    unfiltered,
)

import zoo


@pytest.fixture(scope="module")
def predictor():
    return unfiltered(MINI["mask"])


def test_paths_folders_pillow_images_and_arrays(predictor):
    expected = eager(mini("mask"), image := photo(512, 512))
    for form in (
        ASTRONAUT,
        str(ASTRONAUT),
        Image.open(ASTRONAUT),
        Image.open(io.BytesIO(ASTRONAUT.read_bytes())),
        image,
    ):
        assert_agree(arrays(predictor(form)), expected)
    assert [result.path for result in predictor(PHOTOS)] == [ASTRONAUT, CAMERA]
    assert len(predictor(np.stack([image] * 2))) == 2 and predictor([]) == []
    with pytest.raises(zoo.ZooError, match="not Tensor"):
        predictor(tensor(image))


def test_a_turned_photo_gives_the_upright_ones_result(predictor, tmp_path):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    Image.fromarray(np.rot90(photo())).convert("RGBA").save(tmp_path / "é 1.jpg", "PNG", exif=exif)
    assert_agree(arrays(predictor(tmp_path / "é 1.jpg")), arrays(predictor(photo())))


def test_images_of_one_size_are_batched_and_come_back_in_order():
    predictor, shapes = zoo.Predictor(MINI["faster"], batch_size=2), []
    engine, sizes = predictor._runner.engine, [(100, 400), (90, 400), (100, 400), (100, 400), (90, 400)]
    predictor._runner.engine = lambda inputs: shapes.append(inputs["images"].shape[:2]) or engine(inputs)
    assert [result.image_size for result in predictor([photo(*size) for size in sizes])] == sizes
    assert sorted(shapes) == [(1, 100), (2, 90), (2, 100)]


def test_options(predictor):
    options, every = onnxruntime.SessionOptions(), predictor(photo())
    strict = zoo.Predictor(MINI["mask"], score_threshold=0.5, threads=1, session_options=options)
    assert 0 < len(strict(photo())) == (every.scores >= 0.5).sum() < len(every)
    assert strict._runner.engine.session.get_session_options().intra_op_num_threads == 1
    with pytest.raises(zoo.ZooError, match="TensorrtExecutionProvider is not in this build"):
        zoo.Predictor(MINI["mask"], providers=["TensorrtExecutionProvider", "CPUExecutionProvider"])
    with pytest.raises(zoo.ZooError, match="can only be raised"):
        zoo.Predictor(mini_file(), score_threshold=0.01)


def test_results_paste_as_eager_does_and_give_coco_rows(predictor):
    result, expected = predictor(photo()), mini("mask")([tensor(photo())])[0]["masks"][:, 0].detach().numpy() > 0.5
    pasted, row = result.pasted_masks(), result.to_coco(7)[0]
    assert pasted[0].sum() > 10_000 and (pasted != expected).sum() < 1e-3 * expected.sum()
    assert row["segmentation"]["counts"] == encode(np.asfortranarray(pasted[0]))["counts"].decode()
    assert (row["image_id"], row["label"]) == (7, "person")
    assert row["bbox"] == pytest.approx([*result.boxes[0, :2], *(result.boxes[0, 2:] - result.boxes[0, :2])], abs=1e-3)
    assert (np.array(result.draw()) != photo()).any(2)[pasted[0]].mean() > 0.95
    assert (np.array(result.draw(1.0)) == photo()).all()


def test_a_hundred_masks_on_twelve_megapixels_stay_small():
    result = zoo.Predictor(mini("mask"), score_threshold=0, nms_threshold=0.8)(photo(3000, 4000))
    assert result.masks.shape == (100, 28, 28)
    tracemalloc.start()
    rows = result.to_coco()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(rows) == 100 and peak < 150e6
    assert result.above(result.scores[0]).pasted_masks().shape == (1, 3000, 4000)


@linux_only
@pytest.mark.full
def test_memory_is_flat_on_a_second_pass_through_many_sizes():
    count = 20
    code = f"""
        import re, sys, zoo
        from PIL import Image
        predictor, image = zoo.Predictor({LITE["mask"]!r}, max_size=512, score_threshold=0.05), Image.open(sys.argv[1])
        for _ in range(2):
            found = sum(len(predictor(image.resize((700 + i, 150 + i)))) for i in range({count}))
            print(found, re.search(r"VmRSS:\\s*(\\d+)", open("/proc/self/status").read())[1])
    """
    found, first, again, second = map(int, python(code, ASTRONAUT).split())
    assert found == again > count and second < 1.05 * first


@pytest.mark.full
def test_no_torch_is_needed_and_no_telemetry_is_loaded():
    code = f"""
        import os, sys
        os.environ.pop("ORT_DISABLE_TELEMETRY", None)
        import zoo
        for runtime in ("onnxruntime", "openvino"):
            assert zoo.Predictor({LITE["keypoint"]!r}, runtime=runtime)(sys.argv[1]).keypoints.any()
        assert os.environ["ORT_DISABLE_TELEMETRY"] == "1"
        assert not [name for name in sys.modules if name.startswith("openvino_telemetry")]
        try:
            zoo.create_model
        except zoo.ZooError as error:
            print(error)
    """
    assert "install 'rcnn-zoo[torch]'" in python(code, ASTRONAUT, without=["torch", "torchvision"])


def test_frames_that_share_one_buffer(predictor):
    def frames(buffer):
        for path in (ASTRONAUT, CAMERA):
            buffer[:] = photo(path=path)
            yield buffer

    first, _ = predictor(frames(photo()))
    assert_agree(arrays(first), arrays(predictor(photo())))
    assert (np.array(first.draw(1.0)) == photo()).all()
