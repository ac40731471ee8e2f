"""A Predictor returns what it draws and what `predict` counts."""

import json

import numpy as np
import pytest
from PIL import Image
from support import ASTRONAUT, MINI, MINI_BOTH, arrays, assert_agree, command, eager, mini, mini_file, photo

import zoo

RUNTIMES = ["onnxruntime", "openvino", "torch"]


def rows_computed(predictor, image, **keywords):
    """Return how many detections the engine ran its heads on, and the result."""
    engine, counts = predictor._runner.engine, []

    def counting(inputs):
        outputs = engine(inputs)
        counts.append(int(outputs["num_detections"][0]))
        return outputs

    predictor._runner.engine = counting
    result = predictor(image, **keywords)
    predictor._runner.engine = engine
    return counts[0], result


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_the_heads_skip_weak_detections_unless_a_call_asks_for_them(runtime):
    predictor = zoo.Predictor(MINI_BOTH, runtime=runtime)
    expected = eager(mini("maskkeypoint"), photo())
    computed, everything = rows_computed(predictor, photo(), score_threshold=0.05)
    assert_agree(arrays(everything), expected, least=3)

    computed_by_default, result = rows_computed(predictor, photo())
    assert computed_by_default == len(result) < computed == len(everything)
    assert_agree(arrays(result), arrays(everything.above(predictor.metadata["recommended_threshold"])))

    exactly_the_second = float(everything.scores[1])
    assert rows_computed(predictor, photo(), score_threshold=exactly_the_second)[0] == 2
    assert [len(each) for each in predictor.stream([photo()], score_threshold=exactly_the_second)] == [2]


@pytest.mark.parametrize("tile", [0, 260])
def test_the_result_is_what_is_drawn_and_counted_and_results_json_keeps_the_rest(tmp_path, capsys, tile):
    Image.fromarray(np.tile(photo(200, 200), (1, 2, 1)) if tile else photo()).save(path := tmp_path / "a.png")
    command("predict", mini_file("mask"), path, "--tile", tile, "-o", tmp_path / "out")
    counted = int(capsys.readouterr().out.splitlines()[-1].split()[0])
    rows = json.loads((tmp_path / "out/results.json").read_text())

    result = zoo.Predictor(mini_file("mask"), tile=tile)(path)
    everything = zoo.Predictor(mini_file("mask"), tile=tile, score_threshold=0.05)(path)
    assert 0 < len(result) == counted < len(everything) == sum(row["score"] >= 0.05 for row in rows)
    assert tile or len(everything) == len(rows)  # merging lowers the scores of pieces
    assert_agree(arrays(result), arrays(everything[:counted]))
    assert result.draw() == result.draw(0) != everything.draw()


def test_a_call_overrides_the_constructor_for_itself_alone():
    predictor = zoo.Predictor(mini_file("mask"), score_threshold=1)
    assert predictor._runner.engine({"images": photo()[None], **predictor._runner.thresholds})["num_detections"] == 0
    assert len(predictor(ASTRONAUT, score_threshold=0.05)) > 1 and len(predictor(ASTRONAUT)) == 0


def test_a_models_own_threshold_above_the_recommended_one_is_no_error():
    predictor = zoo.Predictor(zoo.load_model(MINI["mask"], box_score_thresh=0.7))
    assert predictor.metadata["recommended_threshold"] < predictor.score_threshold == 0.7
    assert len(predictor(ASTRONAUT)) == 1


def test_a_threshold_that_is_given_as_a_setting_is_followed():
    result = zoo.Predictor(MINI["mask"], box_score_thresh=0.06)(ASTRONAUT)
    assert_agree(arrays(result), arrays(zoo.Predictor(mini_file("mask"), score_threshold=0.06)(ASTRONAUT)), least=2)


def test_a_file_runs_where_no_temporary_file_can_be_written(monkeypatch, tmp_path):
    expected = zoo.Predictor(mini_file("mask"))(ASTRONAUT)
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path / "missing"))
    with pytest.warns(UserWarning, match="optimised copy cannot be written"):
        assert_agree(arrays(zoo.Predictor(mini_file("mask"))(ASTRONAUT)), arrays(expected))


@pytest.mark.parametrize(
    ("threshold", "cause"), [(0.01, "0.05, which can only be raised"), (50, "from 0 to 1"), ("high", "from 0 to 1")]
)
def test_a_threshold_that_a_call_cannot_have_is_refused_at_once(threshold, cause):
    with pytest.raises(zoo.ZooError, match=cause):
        zoo.Predictor(mini_file("faster")).stream([], score_threshold=threshold)


def test_a_predictor_describes_itself_in_a_line():
    predictor = zoo.Predictor(mini_file("faster"), score_threshold=0.3, tile=256)
    name = predictor.metadata["name"]
    assert repr(predictor) == f"<Predictor '{name}', 1 class, score_threshold=0.3, tile=256, in ONNX Runtime>"
    assert repr(zoo.Predictor(mini("faster"))).endswith("in PyTorch>")
