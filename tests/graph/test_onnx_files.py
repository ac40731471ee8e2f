import onnx
import pytest
from support import LITE

from zoo import ZooError
from zoo.export.model_files import catalogue_file
from zoo.graph.onnx_files import read_onnx, read_onnx_contract


@pytest.fixture(scope="module")
def proto():
    return onnx.load(catalogue_file(LITE["faster"], "onnx"))


def test_the_description_is_found_among_other_tools_metadata(proto, tmp_path):
    edited = onnx.ModelProto(ir_version=proto.ir_version, doc_string="é" * 200, model_version=2**40)
    edited.metadata_props.add(key="author")
    edited.metadata_props.extend(proto.metadata_props)
    edited.metadata_props.add(key="note", value="{}")
    onnx.save(edited, tmp_path / "a.onnx")
    contract = read_onnx_contract(tmp_path / "a.onnx")
    assert contract.metadata.name == LITE["faster"] and contract == read_onnx(tmp_path / "a.onnx")[1]


@pytest.mark.parametrize("length", [1, 3, 5000, -1])
@pytest.mark.parametrize("tail", [b"", b"\xff" * 20])
def test_a_file_that_is_cut_short_or_ends_in_rubbish_is_named(proto, tmp_path, length, tail):
    (tmp_path / "a.onnx").write_bytes(proto.SerializeToString()[:length] + tail)
    with pytest.raises(ZooError, match=r"a\.onnx: the ONNX file is damaged or cut short"):
        read_onnx_contract(tmp_path / "a.onnx")
