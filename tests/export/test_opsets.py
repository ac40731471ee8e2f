import onnx
import pytest
from onnx import helper
from small_graphs import saved, small_graph
from support import mini

import zoo
from zoo.export.opsets import convert_opset
from zoo.validation.validate import validate


@pytest.mark.parametrize("opset", [11, *(pytest.param(each, marks=pytest.mark.full) for each in range(12, 22))])
@pytest.mark.xdist_group("graphs dynamic")
def test_each_opset_passes_validation(shared_references, tmp_path, opset):
    path = saved(*small_graph(opset=opset), tmp_path)
    assert [each.version for each in onnx.load(path).opset_import] == [opset]
    assert validate(path, mini("maskkeypoint"))["detections"] > 50


def test_an_operator_that_the_opset_lacks_is_named():
    x, y = (helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [2]) for name in "xy")
    body = helper.make_graph([helper.make_node("LayerNormalization", ["x", "x"], ["y"])], "norm", [x], [y])
    with pytest.raises(zoo.ZooError, match="LayerNormalization, which opset 16 lacks"):
        convert_opset(helper.make_model(body, opset_imports=[helper.make_opsetid("", 18)]), 16)
