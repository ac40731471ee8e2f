from functools import cache

import pytest
from small_graphs import saved, set_constant, small_graph
from support import mini

from zoo.engine_choice import open_engine
from zoo.export.writer import Writer
from zoo.formats import backends
from zoo.graph.contract import Contract


@pytest.fixture(scope="session")
def engine(tmp_path_factory):
    """The default file of the small model with both heads, opened."""

    @cache
    def engine(variant, score_threshold=0.05):
        folder = tmp_path_factory.mktemp(variant)
        if variant == "onnx":
            proto, contract = small_graph()
            set_constant(proto, "score_threshold", score_threshold)
            return open_engine(saved(proto, contract, folder))
        model = mini("maskkeypoint")
        Writer(model, backends()["torchscript"]).write(Contract(model._metadata), folder / "model.pt")
        program = open_engine(folder / "model.pt")
        program.module.score_threshold.fill_(score_threshold)
        return program

    return engine
