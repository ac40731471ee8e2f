"""Ways to break an exported graph, at any precision. Each is a fault that exporters of R-CNNs have made."""

from typing import NamedTuple

import numpy as np
from onnx import TensorProto, helper, numpy_helper

ROW_OUTPUTS = ("boxes", "scores", "labels", "masks", "keypoints")


class Fault(NamedTuple):
    apply: object
    stage: str | None  # the one that the error must name
    needs: str | None  # of the preset: "batches" of several images, a "dynamic batch" or a "dynamic size"

    def applies_to(self, preset):
        has = {"batches": preset.batch != 1, "dynamic batch": not preset.batch, "dynamic size": not preset.size}
        return has.get(self.needs, True)


FAULTS = {}


def fault(stage, needs=None):
    def register(function):
        FAULTS[function.__name__] = Fault(lambda proto: GraphEditor(proto).apply(function), stage, needs)
        return function

    return register


class GraphEditor:
    def __init__(self, proto):
        self.graph = proto.graph
        self.added = 0

    def apply(self, function):
        function(self)
        self.sort()

    def nodes(self, op):
        return [node for node in self.graph.node if node.op_type == op]

    def node(self, op, *inputs, **attributes):
        """Adds a node, and gives its output. An input that is not a name becomes a constant."""
        self.added += 1
        name = f"added_{self.added}"
        inputs = [each if isinstance(each, str) else self.constant(each) for each in inputs]
        self.graph.node.append(helper.make_node(op, inputs, [name], name, **attributes))
        return name

    def constant(self, values):
        values = np.asarray(values)
        values = values.astype(np.float32) if values.dtype == np.float64 else values
        name = f"constant_{len(self.graph.initializer)}"
        self.graph.initializer.append(numpy_helper.from_array(values, name))
        return name

    def change(self, name, how):
        """All that read the tensor get `how(tensor)` in its place."""
        producer = next(node for node in self.graph.node if name in node.output)
        self.added += 1
        original = f"original_{self.added}"
        producer.output[list(producer.output).index(name)] = original
        self.graph.node.append(helper.make_node("Identity", [how(original)], [name]))

    def change_output(self, name, how):
        """The graph's own nodes go on reading the old values."""
        for node in self.graph.node:
            for names in (node.input, node.output):
                names[:] = [f"old_{name}" if each == name else each for each in names]
        self.graph.node.append(helper.make_node("Identity", [how(f"old_{name}")], [name]))

    def is_real(self, rank):
        """1.0 for each detection's row, shaped to multiply an output of this rank."""
        real = self.node("Cast", self.node("Greater", "scores", 0.0), to=TensorProto.FLOAT)
        return self.node("Unsqueeze", real, list(range(2, rank)))

    def sort(self):
        known = {"", *(each.name for each in (*self.graph.input, *self.graph.initializer))}
        ordered, waiting = [], []
        for node in self.graph.node:
            waiting.append(node)
            while ready := next((each for each in waiting if known.issuperset(each.input)), None):
                waiting.remove(ready)
                ordered.append(ready)
                known.update(ready.output)
        assert not waiting
        self.graph.CopyFrom(
            helper.make_graph(ordered, self.graph.name, self.graph.input, self.graph.output, self.graph.initializer)
        )


def set_attribute(node, name, value):
    kept = [each for each in node.attribute if each.name != name]
    node.ClearField("attribute")
    node.attribute.extend([*kept, helper.make_attribute(name, value)])


@fault("resizing")
def swapped_channels(graph):
    graph.change(graph.nodes("Resize")[0].output[0], lambda pixels: graph.node("Gather", pixels, [2, 1, 0], axis=1))


@fault("resizing")
def mean_off_by_one_grey_level(graph):
    graph.change(graph.nodes("Resize")[0].output[0], lambda pixels: graph.node("Add", pixels, 1.0))


@fault("resizing")
def resize_with_aligned_corners(graph):
    set_attribute(graph.nodes("Resize")[0], "coordinate_transformation_mode", "align_corners")


@fault("resizing", needs="dynamic size")
def image_padded_with_ones(graph):
    pad = graph.nodes("Pad")[0]
    pad.input[:] = [*pad.input[:2], graph.constant(1.0)]


@fault(None, needs="dynamic size")
def size_baked_in(graph):
    resize = graph.nodes("Resize")[0]
    resize.input[3] = graph.node("Concat", graph.node("Shape", "images", end=1), [3, 224, 224], axis=0)


@fault("resizing", needs="batches")
def images_of_a_batch_blended(graph):
    def blend(pixels):
        mean = graph.node("ReduceMean", pixels, [0])
        return graph.node("Add", graph.node("Mul", pixels, 0.99), graph.node("Mul", mean, 0.01))

    graph.change(graph.nodes("Resize")[0].output[0], blend)


@fault("the backbone")
def swapped_weights(graph):
    first, second = graph.nodes("Conv")[1:3]
    first.input[1], second.input[1] = second.input[1], first.input[1]


@fault("the backbone")
def bilinear_pyramid(graph):
    set_attribute(graph.nodes("Resize")[1], "mode", "linear")


@fault("the proposals")
def wrong_nms_threshold_for_proposals(graph):
    graph.nodes("NonMaxSuppression")[0].input[3] = graph.constant([0.6])


@fault("the proposals")
def proposals_too_large(graph):
    graph.change(graph.nodes("Exp")[0].output[0], lambda growth: graph.node("Mul", growth, 1.02))


@fault("pooling")
def half_pixel_roi_align(graph):
    for node in graph.nodes("RoiAlign"):
        set_attribute(node, "coordinate_transformation_mode", "half_pixel")


@fault("pooling")
def half_pixel_roi_align_for_masks_alone(graph):
    for node in graph.nodes("RoiAlign")[4:8]:
        set_attribute(node, "coordinate_transformation_mode", "half_pixel")


@fault("pooling")
def one_sample_for_each_bin(graph):
    for node in graph.nodes("RoiAlign"):
        set_attribute(node, "sampling_ratio", 1)


@fault("pooling")
def wrong_level_rule(graph):
    graph.change(graph.nodes("Log")[0].output[0], lambda logarithm: graph.node("Add", logarithm, 0.35))


@fault("pooling", needs="batches")
def roi_align_reads_image_0(graph):
    for node in graph.nodes("RoiAlign"):
        node.input[2] = graph.node("Mul", node.input[2], 0)


@fault("the box head")
def wrong_nms_threshold(graph):
    graph.nodes("NonMaxSuppression")[1].input[3] = graph.constant([0.55])


@fault("the box head")
def wrong_score_threshold(graph):
    reader = next(node for node in graph.graph.node if "score_threshold" in node.input)
    reader.input[1] = graph.constant(0.08)


@fault("the box head")
def detections_invented_in_the_blank_image(graph):
    brightest = graph.node("ReduceMax", graph.node("Cast", "images", to=TensorProto.FLOAT), [1, 2, 3], keepdims=0)
    is_blank = graph.node("Unsqueeze", graph.node("Equal", brightest, 0.0), [1])
    reader = next(node for node in graph.graph.node if "score_threshold" in node.input)
    reader.input[1] = graph.node("Where", is_blank, 0.0, "score_threshold")


def moved_by_sides(graph, boxes, shares):
    """Adds to x1, y1, x2 and y2 these shares of the box's width or height."""
    sides = graph.node("MatMul", boxes, np.tile([[-1.0, 0], [0, -1], [1, 0], [0, 1]], 2))
    return graph.node("Add", boxes, graph.node("Mul", sides, shares))


@fault("the box head")
def shifted_boxes(graph):
    graph.change_output("boxes", lambda boxes: moved_by_sides(graph, boxes, [0.05] * 4))


@fault("the box head")
def scaled_boxes(graph):
    graph.change_output("boxes", lambda boxes: moved_by_sides(graph, boxes, [-0.02, -0.02, 0.02, 0.02]))


@fault("the box head")
def boxes_off_by_a_tenth_of_a_pixel(graph):
    graph.change_output("boxes", lambda boxes: graph.node("Add", boxes, graph.node("Mul", graph.is_real(3), 0.1)))


@fault("the box head")
def boxes_wrong_in_row_0_alone(graph):
    def move(boxes):
        first = graph.node("Mul", graph.node("Slice", boxes, [0], [1], [0]), 1.01)
        return graph.node("Concat", first, graph.node("Slice", boxes, [1], [999], [0]), axis=0)

    graph.change_output("boxes", move)


@fault("the box head")
def scores_one_percent_low(graph):
    graph.change_output("scores", lambda scores: graph.node("Mul", scores, 0.99))


@fault("the outputs")
def labels_without_names(graph):
    graph.change_output("labels", lambda labels: graph.node("Mul", labels, 2))


def one_fewer(graph, count):
    return graph.node("Max", graph.node("Sub", count, 1), 0)


@fault("the box head")
def best_detection_dropped(graph):
    for name in ROW_OUTPUTS:  # the last row is padding
        graph.change_output(name, lambda rows: graph.node("Gather", rows, [*range(1, 100), 99], axis=1))
    graph.change_output("num_detections", lambda count: one_fewer(graph, count))


@fault("the box head")
def last_detection_dropped(graph):
    graph.change_output("num_detections", lambda count: one_fewer(graph, count))
    kept = graph.node("Less", np.arange(100), graph.node("Unsqueeze", "num_detections", [1]))
    for name, rank in zip(ROW_OUTPUTS, (3, 2, 2, 4, 4), strict=True):
        where = graph.node("Unsqueeze", kept, list(range(2, rank))) if rank > 2 else kept
        zero = 0 if name == "labels" else 0.0
        graph.change_output(name, lambda rows, where=where, zero=zero: graph.node("Where", where, rows, zero))


@fault("the box head")
def best_detection_given_twice(graph):
    for name in ROW_OUTPUTS:
        graph.change_output(name, lambda rows: graph.node("Gather", rows, [0, *range(99)], axis=1))
    graph.change_output("num_detections", lambda count: graph.node("Add", count, graph.node("Min", count, 1)))


@fault("the mask head")
def another_classes_mask(graph):
    sigmoid = graph.nodes("Sigmoid")[-1]
    nodes = list(graph.graph.node)
    choice = [node for node in nodes[: nodes.index(sigmoid)] if node.op_type == "GatherElements"][-1]
    choice.input[1] = graph.node("Mul", choice.input[1], 0)


@fault("the mask head")
def transposed_masks(graph):
    graph.change_output("masks", lambda masks: graph.node("Transpose", masks, perm=[0, 1, 3, 2]))


@fault("the mask head")
def masks_moved_by_one_cell(graph):
    graph.change_output("masks", lambda masks: graph.node("Gather", masks, [0, *range(27)], axis=3))


@fault("the mask head")
def mask_probabilities_made_binary(graph):
    graph.change_output("masks", lambda masks: graph.node("Where", graph.node("Greater", masks, 0.5), 0.51, 0.0))


@fault("the keypoint head")
def swapped_wrists(graph):
    order = [*range(9), 10, 9, *range(11, 17)]
    graph.change_output("keypoints", lambda keypoints: graph.node("Gather", keypoints, order, axis=2))


@fault("the keypoint head")
def keypoints_off_by_half_a_pixel(graph):
    def move(keypoints):
        return graph.node("Add", keypoints, graph.node("Mul", graph.is_real(4), [0.5, 0.5, 0]))

    graph.change_output("keypoints", move)


@fault("the keypoint head")
def constant_confidence(graph):
    def replace_confidence(keypoints):
        return graph.node("Where", [True, True, False], keypoints, graph.is_real(4))

    graph.change_output("keypoints", replace_confidence)


@fault("the outputs")
def padding_that_is_not_zero(graph):
    graph.change_output("masks", lambda masks: graph.node("Max", masks, 1e-6))


@fault("the graph")
def float64_inside(graph):
    def widen(scores):
        return graph.node("Cast", graph.node("Cast", scores, to=TensorProto.DOUBLE), to=TensorProto.FLOAT)

    graph.change_output("scores", widen)


@fault("the graph", needs="dynamic size")
def size_declared_as_fixed(graph):
    graph.graph.input[0].type.tensor_type.shape.dim[1].dim_value = 512


@fault(None, needs="dynamic batch")
def batch_baked_in(graph):
    graph.change_output("scores", lambda scores: graph.node("Reshape", scores, [1, -1]))


@fault(None, needs="dynamic size")
def top_k_without_padding(graph):
    """Harmless for photos, whose third level has more anchors than k."""
    top_k = graph.nodes("TopK")[2]
    top_k.input[0] = next(node for node in graph.graph.node if node.output[0] == top_k.input[0]).input[0]
