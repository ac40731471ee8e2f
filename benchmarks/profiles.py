"""Where the time goes."""

import json
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
import torch
from files import as_tensor
from sides import THREADS
from torch.utils.flop_counter import FlopCounterMode

OPERATORS = {
    "convolutions": ("Conv",),
    "matrix products": ("Gemm", "MatMul"),
    "gathers": ("Gather",),
    "RoiAlign": ("RoiAlign",),
}
STAGES = {
    "backbone": "backbone",
    "rpn": "RPN",
    "roi_heads.box_roi_pool": "pooling",
    "roi_heads.mask_roi_pool": "pooling",
    "roi_heads.keypoint_roi_pool": "pooling",
    **{f"roi_heads.{head}_{part}": "heads" for head in ("box", "mask", "keypoint") for part in ("head", "predictor")},
}


@torch.no_grad()
def stages(model: torch.nn.Module, image: np.ndarray) -> dict[str, float]:
    """Milliseconds in each part of an eager model, ours or torchvision's. The rest is resizing, NMS and decoding."""
    spent: dict[str, float] = dict.fromkeys(STAGES.values(), 0.0)
    model([as_tensor(image)])
    for key, module in model.named_modules():
        if stage := STAGES.get(key):
            for register, sign in ((module.register_forward_pre_hook, -1), (module.register_forward_hook, 1)):
                register(lambda *_, s=stage, sign=sign: spent.update({s: spent[s] + sign * time.perf_counter()}))
    began = time.perf_counter()
    model([as_tensor(image)])
    spent["rest"] = time.perf_counter() - began - sum(spent.values())
    return {stage: 1000 * seconds for stage, seconds in spent.items()}


@torch.no_grad()
def gflop(model: torch.nn.Module, image: np.ndarray) -> float:
    """Count the billions of operations in an eager model's convolutions and matrix products."""
    with FlopCounterMode(display=False) as counter:
        model([as_tensor(image)])
    return counter.get_total_flops() / 1e9


def operators(path: Path, image: np.ndarray) -> dict[str, float]:
    """Milliseconds in each group of operators, in ONNX Runtime."""
    import onnxruntime

    with tempfile.TemporaryDirectory() as folder:
        options = onnxruntime.SessionOptions()
        options.enable_profiling, options.profile_file_prefix = True, f"{folder}/profile"
        options.intra_op_num_threads, options.enable_mem_pattern = THREADS, False
        session = onnxruntime.InferenceSession(path, options)
        for _ in range(2):
            session.run(None, {"images": image[None]})
        events: list[dict[str, Any]] = json.loads(Path(session.end_profiling()).read_bytes())
    start = max(event["ts"] for event in events if event["name"] == "model_run")
    spent = dict.fromkeys([*OPERATORS, "other"], 0.0)
    for event in events:
        if event["cat"] == "Node" and event["ts"] >= start:
            op = event["args"]["op_name"]
            group = next((key for key, words in OPERATORS.items() if any(word in op for word in words)), "other")
            spent[group] += event["dur"] / 1000
    return spent
