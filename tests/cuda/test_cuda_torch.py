"""A GPU gives what the processor gives. Skipped where there is none."""

import copy
import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from gpu_cases import ARCHITECTURES, BUNDLED, IMAGES, assert_same_best_detection, with_random_weights
from shapes import TINY, write_shapes
from support import LITE, NANO, arrays, assert_agree, bundled, eager, lite, photo, tensor, unfiltered

import zoo
from zoo import ops
from zoo.inference.devices import mixed_precision

GPU = "cuda"
BOX_OUTPUTS = ("boxes", "labels", "scores")
pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")


def boxes(count):
    corner = torch.rand(count, 2) * 200 - 10
    return torch.cat([corner, corner + torch.rand(count, 2) * 80], 1)


@pytest.mark.parametrize("count", [0, 1, 3000])
def test_nms_with_ties_and_scores_that_are_never_kept(count):
    torch.manual_seed(0)
    scores = torch.randint(20, [count]).float()
    scores[1::7], scores[2::7] = float("nan"), float("-inf")
    inputs = boxes(count), scores, torch.randint(3, [count])
    expected = ops.batched_nms(*inputs, 0.5)
    assert len(expected) >= min(count, 100)
    for call in (ops.batched_nms, torch.jit.script(ops.batched_nms)):
        assert call(*(each.to(GPU) for each in inputs), 0.5).tolist() == expected.tolist()


@pytest.mark.parametrize("count", [0, 50])
@pytest.mark.parametrize(("ratio", "aligned"), [(2, False), (-1, True)])
def test_roi_align_and_its_gradient(count, ratio, aligned):
    torch.manual_seed(0)
    features, regions, results = torch.randn(2, 8, 50, 60), [boxes(count), boxes(count)], []
    for device in ("cpu", GPU):
        leaf = features.to(device, copy=True).requires_grad_()
        pooled = ops.roi_align(leaf, [each.to(device) for each in regions], (7, 5), 0.25, ratio, aligned)
        pooled.square().sum().backward()
        results.append((pooled, leaf.grad))
    torch.testing.assert_close(*results, atol=1e-4, rtol=1e-4, check_device=False)


@pytest.mark.parametrize("suffix", ["", ".pt", ".pt2"])
@pytest.mark.parametrize("name", [*BUNDLED, *LITE.values()])
def test_each_torch_variant_agrees_with_the_processor(tmp_path, name, suffix):
    source = copy.deepcopy(bundled(name)).to(GPU)
    if suffix:
        zoo.export_model(source, source := tmp_path / f"model{suffix}")
    for image, result in zip(IMAGES, unfiltered(source, device=GPU)(IMAGES), strict=True):
        assert_agree(arrays(result), eager(bundled(name), image))


@pytest.mark.parametrize("name", BUNDLED)
def test_a_model_that_is_called_directly_agrees_with_the_processor(name):
    on_gpu = copy.deepcopy(bundled(name)).to(GPU)
    for image in map(tensor, IMAGES):
        with torch.no_grad():
            (found,), (expected,) = on_gpu([image.to(GPU)]), bundled(name)([image])
        found, expected = ({key: each[key].cpu().numpy() for key in BOX_OUTPUTS} for each in (found, expected))
        assert_agree(found, expected)


@pytest.mark.parametrize("name", ARCHITECTURES)
def test_each_kind_of_architecture(name):
    model = with_random_weights(name)
    found = arrays(unfiltered(model, device=GPU)(photo()))
    assert_agree(found, eager(model, photo()), least=5, outputs=model._describe().spec.head_outputs)


@pytest.mark.parametrize("family", LITE)
def test_an_empty_result(family):
    model = zoo.create_model(LITE[family], box_score_thresh=0.7).to(GPU)
    with torch.no_grad():
        blank, person = model([torch.zeros(3, 40, 90, device=GPU), tensor(photo()).to(GPU)])
    assert {len(values) for values in blank.values()} == {0} and len(person["boxes"])


@pytest.mark.parametrize("precision", ["half", torch.float16, torch.bfloat16])
@pytest.mark.parametrize("family", ["mask", "keypoint"])
def test_lower_precision_finds_the_same_person(family, precision):
    model, expected = copy.deepcopy(lite(family)).to(GPU), eager(lite(family), photo())
    mixed = None if isinstance(precision, str) else precision
    with torch.autocast(GPU, mixed, enabled=bool(mixed)):
        found = eager(model.half() if precision == "half" else model, photo())
    assert_same_best_detection(found, expected)


@pytest.mark.parametrize(
    ("name", "kind"),
    [(LITE["faster"], "bbox"), (LITE["mask"], "segm"), (LITE["keypoint"], "keypoints"), (NANO["mask"], "segm")],
)
def test_each_family_learns(tmp_path, name, kind):
    metrics = zoo.train(name, write_shapes(tmp_path / "data"), tmp_path / "run", epochs=6, device=GPU, **TINY)
    assert metrics["val"][kind]["AP50"] > 0.8 and metrics["validation"]["detections"]


def test_a_run_begun_on_the_processor_goes_on_under_torchrun(tmp_path, monkeypatch):
    from zoo.training import epochs

    def stop(journal):
        raise KeyboardInterrupt

    monkeypatch.setattr(epochs, "epoch_line", stop)
    data, folder = write_shapes(tmp_path / "data"), tmp_path / "run"
    with pytest.raises(KeyboardInterrupt):
        zoo.train(LITE["faster"], data, folder, epochs=6, device="cpu", **TINY)
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1"]
    train = ["-m", "zoo", "train", LITE["faster"], "--data", data, "-o", folder, "--resume", "--device", GPU]
    done = subprocess.run([*torchrun, *train], capture_output=True, text=True)
    assert done.returncode == 0 and f"on {GPU}" in done.stdout, done.stdout + done.stderr
    assert json.loads((folder / "metrics.json").read_text())["val"]["bbox"]["AP50"] > 0.8


@pytest.mark.parametrize("name", [name for name in ARCHITECTURES if not name.startswith("densepose")])
def test_each_kind_of_architecture_has_gradients_in_mixed_precision(name):
    model = with_random_weights(name).to(GPU).train()
    masks = torch.zeros(1, 375, 512, dtype=torch.uint8)
    masks[:, 50:300, 100:250] = 1
    target = {
        "boxes": torch.tensor([[100.0, 50, 250, 300]]),
        "rotated_boxes": torch.tensor([[175.0, 175, 150, 250, 0.3]]),
        "labels": torch.tensor([1]),
        "masks": masks,
        "keypoints": torch.tensor([170.0, 100, 2]).repeat(1, 17, 1),
    }
    with torch.autocast(GPU, mixed_precision(torch.device(GPU))):
        losses = model([tensor(photo()).to(GPU)], [{key: values.to(GPU) for key, values in target.items()}])
    sum(losses.values()).backward()
    gradients = [each.grad for each in model.parameters() if each.requires_grad]
    assert all(each.isfinite().all() for each in gradients) and gradients[0].any()


def test_tiles_and_threads_that_share_a_predictor():
    on_cpu, on_gpu = (zoo.Predictor(NANO["mask"], runtime="torch", device=each, tile=320) for each in ("cpu", GPU))
    with ThreadPoolExecutor(4) as threads:
        results = list(threads.map(on_gpu, [photo()] * 8))
    for result in results:
        assert_agree(arrays(result), arrays(on_cpu(photo())))
    assert torch.backends.cudnn.allow_tf32
