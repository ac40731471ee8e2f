"""Validation of files with rotated boxes: it passes every spelling of a box, and fails each broken graph."""

import math

import numpy as np
import onnx
import pytest
from broken_graphs import GraphEditor
from onnx import helper
from small_graphs import saved, set_constant
from support import mini, mini_file

from zoo.graph.onnx_files import read_onnx
from zoo.validation.inspection import graph_faults
from zoo.validation.pairing import paired
from zoo.validation.report import Disagreement
from zoo.validation.validate import validate

pytestmark = pytest.mark.usefixtures("shared_references")


def changed_output(factors, offsets=(0,) * 5, columns=range(5)):
    def change(graph):
        def changed(boxes):
            boxes = graph.node("Mul", graph.node("Gather", boxes, list(columns), axis=2), np.float32(factors))
            return graph.node("Add", boxes, graph.node("Mul", graph.is_real(3), np.float32(offsets)))

        graph.change_output("rotated_boxes", changed)

    return change


def mirrored_proposals(graph):
    for node in graph.nodes("Atan")[:2]:
        graph.change(node.output[0], lambda angles: graph.node("Neg", angles))


def pooling_turns_the_other_way(graph):
    nodes = list(graph.graph.node)
    before_pooling = nodes[: nodes.index(graph.nodes("MatMul")[0])]
    sine = [node for node in before_pooling if node.op_type == "Sin"][-1]
    graph.change(sine.output[0], lambda values: graph.node("Neg", values))


def nms_stops_after_one_round(graph):
    graph.nodes("Loop")[0].input[1] = graph.constant(False)


FAULTS = {
    "mirrored angle": (changed_output([1, 1, 1, 1, -1]), "the box head"),
    "angle in degrees": (changed_output([1, 1, 1, 1, 180 / math.pi]), "the box head"),
    "angle off by a tenth of a degree": (changed_output([1] * 5, [0, 0, 0, 0, math.radians(0.1)]), "the box head"),
    "swapped sides": (changed_output([1] * 5, columns=[0, 1, 3, 2, 4]), "the box head"),
    "mirrored proposals": (mirrored_proposals, "the proposals"),
    "pooling turns the other way": (pooling_turns_the_other_way, "pooling"),
    "NMS stops after one round": (nms_stops_after_one_round, "the box head"),
}


def validated(change, folder):
    proto, contract = read_onnx(mini_file("oriented"))
    GraphEditor(proto).apply(change)
    return validate(saved(proto, contract, folder), mini("oriented"))


@pytest.mark.parametrize("name", FAULTS)
def test_a_broken_graph_fails_at_its_stage(tmp_path, name):
    change, stage = FAULTS[name]
    with pytest.raises(Disagreement) as failure:
        validated(change, tmp_path)
    assert failure.value.facts.get("stage") == stage, failure.value


def test_a_wrong_nms_threshold_fails(tmp_path):
    proto, contract = read_onnx(mini_file("oriented"))
    set_constant(proto, "nms_threshold", 0.4)
    with pytest.raises(Disagreement, match="The first stage that differs is the box head"):
        validate(saved(proto, contract, tmp_path), mini("oriented"))


def test_another_spelling_of_the_same_rectangles_passes(tmp_path):
    report = validated(changed_output([1] * 5, [0, 0, 0, 0, math.pi / 2], columns=[0, 1, 3, 2, 4]), tmp_path)
    assert report["detections"] >= 30 and report["largest_gaps"]["corner"] < 0.05


def test_crossing_boxes_pair_by_their_angle_though_their_upright_boxes_are_equal():
    expected = {"boxes": np.array([[0, 0, 80, 80.0]] * 2), "labels": np.ones(2, int)}
    expected["rotated_boxes"] = np.array([[40, 40, 100, 13, angle] for angle in (math.pi / 4, -math.pi / 4)])
    actual = {name: values[::-1] for name, values in expected.items()}
    assert paired(actual, expected) == {0: 1, 1: 0}


def test_only_the_nms_of_rotated_boxes_may_loop():
    proto, contract = read_onnx(mini_file("oriented"))
    assert list(graph_faults(proto, contract)) == []
    loop = next(node for node in proto.graph.node if node.op_type == "Loop")
    second_loop = onnx.NodeProto.FromString(loop.SerializeToString())
    second_loop.output[:] = ["unused", "unused_too"]
    proto.graph.node.append(second_loop)
    assert "it holds a node of type Loop" in list(graph_faults(proto, contract))

    del proto.graph.node[-1]
    loop.attribute[0].g.node.append(helper.make_node("SequenceEmpty", [], ["sequence"]))
    assert "it holds a node of type SequenceEmpty" in list(graph_faults(proto, contract))

    upright, contract = read_onnx(mini_file("faster"))
    upright.graph.node.append(second_loop)
    assert "it holds a node of type Loop" in list(graph_faults(upright, contract))
