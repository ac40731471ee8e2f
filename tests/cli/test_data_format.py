"""The commands that score a model read the format that --data-format names."""

import pytest
from shapes import write_shapes
from support import MINI, mini_file, refusal


@pytest.mark.parametrize("verb", ["export", "tune", "validate"])
def test_a_format_that_the_folder_lacks_is_refused(verb, tmp_path):
    data = write_shapes(tmp_path / "data", 2)
    model = [mini_file("faster")] if verb == "validate" else [MINI["faster"], "-o", tmp_path / "a.onnx"]
    assert "cvat" in refusal(verb, *model, "--data", data, "--data-format", "cvat").lower()
