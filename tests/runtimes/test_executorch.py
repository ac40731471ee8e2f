"""Writing and running .pte files."""

import pytest
from checks import FEW, SIZE, assert_opens_everywhere
from support import BOTH

import zoo

pytestmark = pytest.mark.full
pytest.importorskip("executorch", reason="needs the extra executorch, as in `make test-runtimes`")


def test_a_file_with_both_heads_validates_and_opens_everywhere(tmp_path, capsys):
    model = zoo.create_model(BOTH, **FEW)
    assert zoo.export_model(model, tmp_path / "a.pte", size=SIZE)["runtime"] == "executorch"
    assert b"XnnpackBackend" in (tmp_path / "a.pte").read_bytes()
    assert_opens_everywhere(tmp_path / "a.pte", model, "executorch", capsys)
