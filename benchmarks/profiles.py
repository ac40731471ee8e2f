"""Where the time and the memory go. As a script: the peak memory of one side, in MB, in a process of its own."""

import json
import re
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from sides import THREADS, as_tensor, side

ARITHMETIC = ("Conv", "Gemm", "MatMul")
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


def operator_shares(path: Path, image: np.ndarray) -> dict[str, float]:
    """The shares of ONNX Runtime's time outside convolutions and matrix products."""
    import onnxruntime

    with tempfile.TemporaryDirectory() as folder:
        options = onnxruntime.SessionOptions()
        options.enable_profiling, options.profile_file_prefix = True, f"{folder}/profile"
        options.intra_op_num_threads, options.enable_mem_pattern = THREADS, False
        session = onnxruntime.InferenceSession(path, options)
        for _ in range(2):
            session.run(None, {"images": image[None]})
        events: list[dict[str, Any]] = json.loads(Path(session.end_profiling()).read_bytes())
    start, spent = max(event["ts"] for event in events if event["name"] == "model_run"), Counter[str]()
    for event in (event for event in events if event["cat"] == "Node" and event["ts"] >= start):
        op = event["args"]["op_name"]
        spent["RoiAlign" if op == "RoiAlign" else "" if any(each in op for each in ARITHMETIC) else "other"] += event[
            "dur"
        ]
    return {key: spent[key] / spent.total() for key in ("RoiAlign", "other")}


if __name__ == "__main__":
    shared, name, which, picture, width, height = sys.argv[1:]
    run = side(Path(shared), name, which)
    found = run(np.array(Image.open(picture).convert("RGB").resize((int(width), int(height)))))
    peak = re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
    assert peak and len(found)
    print(int(peak[1]) // 1000, len(found))
