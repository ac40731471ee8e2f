"""A file's graph, run eagerly behind the engines' interface. It saves CI the minute that a capture takes."""

import torch

from zoo.export.converted_graph import ConvertedGraph
from zoo.export.preset_choice import resolve_preset
from zoo.graph.contract import Contract
from zoo.inference.file_engine import FileEngine


class Uncaptured(FileEngine):
    def __init__(self, model, preset=None, **choices):
        self.contract = Contract(model._metadata, resolve_preset(preset, model._metadata.spec, "onnx", **choices))
        self.input_names = self.contract.inputs
        self.graph = ConvertedGraph(model, self.contract)

    def run(self, names, inputs):
        outputs = self.graph(*(torch.tensor(inputs[name]) for name in self.contract.inputs))
        return {name: outputs[name].numpy() for name in names}
