"""What is done for GPUs and other platforms, as far as a processor can check it."""

from contextlib import ExitStack
from types import SimpleNamespace

import numpy as np
import onnx
import pytest
import torch
from support import MINI, NANO, mini_file, photo, small_file, tensor

import zoo
from zoo import torch_hub
from zoo.graph.builder import attribute
from zoo.graph.tensorrt import nms_warnings
from zoo.inference.devices import choose_device
from zoo.inference.runtimes.onnx_runtime import CUDA, _with_options
from zoo.ops import roi_pool, roi_pooling, target
from zoo.ops.full_precision import full_precision
from zoo.registry.catalogue import find_spec


def test_a_torch_without_cuda_says_how_to_get_one(monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 0)
    monkeypatch.setattr(torch.backends.cuda, "is_built", lambda: False)
    with pytest.raises(zoo.ZooError, match=r"has no CUDA.*Windows.*get-started"):
        choose_device("cuda")


@pytest.mark.parametrize("provider", [CUDA, "TensorrtExecutionProvider", "CPUExecutionProvider"])
def test_cudas_libraries_from_pip_are_loaded_before_a_gpu_provider_starts(monkeypatch, provider):
    """The stand-in, like ONNX Runtime, falls back to the CPU unless the libraries are loaded already."""
    import onnxruntime

    loaded = []

    class Session(onnxruntime.InferenceSession):
        def __init__(self, path, options, providers):
            self.started = [name for name, _ in providers] if loaded else ["CPUExecutionProvider"]
            super().__init__(path, options, ["CPUExecutionProvider"])

        def get_providers(self):
            return self.started

    file = mini_file()
    assert callable(onnxruntime.preload_dlls)
    monkeypatch.setattr(onnxruntime, "preload_dlls", lambda: loaded.append(True))
    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: [provider])
    monkeypatch.setattr(onnxruntime, "InferenceSession", Session)
    assert len(zoo.Predictor(file, providers=[provider])(photo()))
    assert bool(loaded) == (provider != "CPUExecutionProvider")


def test_the_cuda_provider_computes_in_float32_unless_its_options_say_otherwise():
    (_, usual), (_, of_cpu) = _with_options([CUDA, "CPUExecutionProvider"])
    assert usual["use_tf32"] == 0 and of_cpu == {}
    own = {"use_tf32": 1, "device_id": 1}
    assert _with_options([(CUDA, own)]) == [(CUDA, usual | own)]


def test_tf32_is_off_until_the_last_of_two_overlapping_calls_ends():
    settings = torch.backends.cudnn.conv
    with ExitStack() as second:
        with full_precision(torch.device("cuda")):
            second.enter_context(full_precision(torch.device("cuda")))
        assert settings.fp32_precision != "tf32" and not torch.backends.cudnn.allow_tf32
    assert settings.fp32_precision == "tf32" and torch.backends.cudnn.allow_tf32


def test_tf32_is_off_for_a_program_that_uses_torchs_newer_setting(monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn.rnn, "fp32_precision", "ieee")
    with full_precision(torch.device("cuda")):
        assert torch.backends.cudnn.conv.fp32_precision == "ieee"
    assert torch.backends.cudnn.conv.fp32_precision == "tf32"


def test_tf32_stays_on_for_a_program_that_asks_for_it_everywhere():
    with torch.backends.flags(fp32_precision="tf32"), full_precision(torch.device("cuda")):
        assert torch.backends.cudnn.conv.fp32_precision == "tf32"


def test_a_model_that_is_called_directly_predicts_without_tf32_and_trains_with_it(monkeypatch):
    monkeypatch.setattr("zoo.nn.rcnn.full_precision", lambda _: full_precision(torch.device("cuda")))
    model, images, allowed = zoo.load_model(MINI["mask"]), [tensor(photo())], []
    for part in (model.backbone, model.roi_heads.mask_head):
        part.register_forward_hook(lambda *_: allowed.append(torch.backends.cudnn.allow_tf32))
    (found,) = model(images)
    assert len(found["boxes"]) and allowed == [False, False]
    target = {"boxes": found["boxes"].detach(), "labels": found["labels"], "masks": found["masks"][:, 0] > 0.5}
    model.train()(images, [target])
    assert allowed[2:] == [True, True]


def test_torch_hubs_torchscript_variant_is_called_without_tf32_and_can_be_saved(monkeypatch, tmp_path):
    monkeypatch.setattr(torch_hub, "full_precision", lambda _: full_precision(torch.device("cuda")))
    module, allowed = torch_hub.load_custom(MINI["faster"], variant="torchscript"), []
    images = torch.from_numpy(photo())[None]
    with torch.nn.modules.module.register_module_forward_hook(
        lambda *_: allowed.append(torch.backends.cudnn.allow_tf32)
    ):
        found = module.to("cpu")(images)
    assert found[3] > 0 and allowed == [False] and torch.backends.cudnn.allow_tf32
    torch.jit.save(module, tmp_path / "model.pt")
    torch.testing.assert_close(torch.jit.load(tmp_path / "model.pt")(images), found)


@pytest.mark.parametrize("family", ["keypoint", "oriented"])
def test_no_top_k_is_given_a_value_that_the_cuda_providers_padding_would_outrank(family):
    import onnxruntime

    proto = onnx.load(small_file(NANO[family]))
    nodes = [node for node in proto.graph.node if node.op_type == "TopK"]
    assert len(nodes) >= 4 and all(attribute(node, "largest", 1) for node in nodes)
    names = [node.input[0] for node in nodes]
    proto.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
    ranked = onnxruntime.InferenceSession(proto.SerializeToString()).run(names, {"images": photo()[None]})
    assert min(values.min() for values in ranked) > np.finfo(np.float32).min


def test_mps_pools_without_embedding_bag(monkeypatch):
    assert target.has_native_kernels(SimpleNamespace(is_cuda=False, is_mps=True))
    inputs = torch.rand(1, 4, 20, 20), torch.tensor([[0.0, 2, 3, 15, 12]]), 3
    expected = roi_pool(*inputs), zoo.ops.roi_align(*inputs)
    monkeypatch.setattr(roi_pooling, "has_native_kernels", lambda _: True)
    monkeypatch.delattr(torch.nn.functional, "embedding_bag")
    torch.testing.assert_close((roi_pool(*inputs), zoo.ops.roi_align(*inputs)), expected)


def test_more_boxes_than_tensorrts_nms_takes_are_named():
    lite = find_spec("fasterrcnn_resnet18_fpn_lite")
    assert list(nms_warnings(lite)) == []
    (of_rpn,) = nms_warnings(lite.override({"rpn_pre_nms_top_n_test": 2000}))
    assert "up to 10000" in of_rpn and "1000 or less" in of_rpn
    (of_classes,) = nms_warnings(find_spec("fasterrcnn_resnet50_fpn"))
    assert "up to 20000" in of_classes
