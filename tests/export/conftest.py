from functools import cache

import pytest
from support import LITE, lite

import zoo
from zoo.catalogue.contract import Contract
from zoo.export.programs import write_torchscript
from zoo.opening import obtain, open_engine
from zoo.runtime.engines import Options


@pytest.fixture(scope="session")
def engine(tmp_path_factory):
    """A lite model's default file, opened. The ONNX one is the bundled export."""

    @cache
    def engine(family, variant):
        if variant != "torchscript":
            return open_engine(obtain(LITE[family], "onnx"), Options(variant))
        path = tmp_path_factory.mktemp("scripted") / "model.pt"
        write_torchscript(lite(family), Contract(zoo.create_model(LITE[family])._describe()), path)
        return open_engine(path, Options())

    return engine
