"""Messages about a checkpoint's classes and anchors use the singular for a count of one."""

from dataclasses import replace

import numpy as np
import pytest

from zoo.checkpoints.class_names import with_label_file
from zoo.errors import ZooError
from zoo.registry.catalogue import find_spec
from zoo.registry.metadata import Metadata
from zoo.resolving.bare_weights import infer_metadata


def test_a_label_file_with_one_class(tmp_path):
    spec = find_spec("fasterrcnn_resnet50_fpn").override({"num_classes": 3})
    metadata = replace(Metadata.unlabelled("a", spec), origin="detectron2")
    (tmp_path / "labels.txt").write_text("cat\n")
    with pytest.warns(UserWarning, match="names 1 class, and the model has 2"):
        with_label_file(metadata, tmp_path / "labels.txt")


def test_bare_weights_with_one_level_and_one_anchor():
    state = {
        "backbone.body.4.conv.2.weight": np.zeros((32, 144, 1, 1)),  # identifies a MobileNetV2
        "rpn.head.cls_logits.bias": np.zeros(1),
    }
    with pytest.raises(ZooError, match=r"has 1 level with 1 anchor for each cell.*as keywords or with --set"):
        infer_metadata(state, "a.pth", None, {})
