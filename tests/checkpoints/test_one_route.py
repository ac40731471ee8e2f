"""There is one rule for what a MODEL means, one for its new classes, and one for the engine that runs it."""

from dataclasses import replace

import pytest
import torch
from mini_model import BUNDLED_TEMPLATES
from support import BOTH, LITE, MINI_BOTH, SMALL, arrays, assert_agree, eager, mini, photo, small, unfiltered

import zoo
from zoo.building.factory import build
from zoo.inference.runtimes.onnx_runtime import OnnxRuntime
from zoo.inference.torch_engines import Eager
from zoo.resolving.resolve import resolve


@pytest.fixture(scope="module")
def checkpoint(tmp_path_factory):
    path = tmp_path_factory.mktemp("saved") / "mine.safetensors"
    zoo.save_model(zoo.create_model(LITE["mask"], label_names=["human"], **SMALL), path)
    return path


@pytest.mark.parametrize("name", [LITE["mask"], LITE["faster"], BOTH, "maskrcnn_resnet50_fpn"])
def test_a_checkpoints_description_wins_over_any_name_and_keywords_come_last(checkpoint, name):
    with pytest.warns(UserWarning, match="keeps its own .*min_size") as notes:
        metadata = resolve(name, checkpoint, max_size=400).metadata
    assert metadata == resolve(checkpoint, max_size=400).metadata and "max_size" not in str(notes[0].message)
    assert (metadata.spec.transform.min_size, metadata.spec.transform.max_size, metadata.labels.names[1]) == (
        (224,),
        400,
        "human",
    )


def test_a_name_supplies_what_bare_weights_lack_and_a_yaml_files_lines_are_keywords(checkpoint, tmp_path):
    torch.save(small("mask").state_dict(), tmp_path / "bare.pth")
    assert resolve(LITE["mask"], tmp_path / "bare.pth").metadata.spec == resolve(LITE["mask"]).metadata.spec
    (tmp_path / "mine.yaml").write_text(f"base: {LITE['mask']}\nmin_size: 256\nnum_classes: 7\n")
    with pytest.warns(UserWarning, match="keeps its own max_size,"):
        spec = resolve(tmp_path / "mine.yaml", checkpoint).metadata.spec
    assert (spec.transform.min_size, spec.transform.max_size, spec.num_classes) == ((256,), 320, 2)


def test_a_known_class_keeps_its_rows_and_a_new_one_starts_as_the_mean():
    old = small("mask").roi_heads
    new = zoo.create_model(LITE["mask"], label_names=["dog", "person"]).roi_heads
    assert new.box_predictor.cls_score.weight.equal(old.box_predictor.cls_score.weight[[0, 1, 1]])
    two = zoo.create_model(LITE["faster"], label_names=["cat", "dog"])
    two.roi_heads.box_predictor.cls_score.bias.data = torch.tensor([5.0, 1, 2])
    state = two.state_dict()
    resolved = resolve(LITE["faster"], label_names=["fox", "dog", "cat"])
    built = build(replace(resolved, tensors=state, row_names=tuple(two.label_names)))
    assert built.roi_heads.box_predictor.cls_score.bias.tolist() == [5, 1.5, 2, 1]


@pytest.mark.full
@pytest.mark.filterwarnings("ignore:.*keeps its own")
@pytest.mark.parametrize(
    ("keywords", "kind"),
    [
        ({"image_mean": [0.4, 0.5, 0.3], "image_std": [0.2, 0.3, 0.25]}, OnnxRuntime),
        ({"runtime": "torch"}, Eager),
        ({"skipped_levels": 1}, Eager),
    ],
)
def test_a_name_and_a_checkpoint_get_the_same_engine(checkpoint, keywords, kind):
    settings = {key: value for key, value in keywords.items() if key != "runtime"}
    expected = eager(zoo.load_model(checkpoint, **settings), photo())
    for model, own in ((checkpoint, {}), (LITE["mask"], SMALL), (LITE["mask"], {"weights": checkpoint})):
        predictor = unfiltered(model, **own, **keywords)
        assert type(predictor._runner.engine) is kind
        assert_agree(arrays(predictor(photo())), expected, least=3)


@pytest.mark.full
@pytest.mark.usefixtures("shared_captures", "brief_validation")
def test_naming_a_runtime_exports_a_model_that_no_template_fits(capsys, monkeypatch):
    monkeypatch.setattr("zoo.graph.template_index.templates", lambda: BUNDLED_TEMPLATES)  # without the mini model's
    for _ in range(2):
        predictor = unfiltered(MINI_BOTH, runtime="onnxruntime")
    assert capsys.readouterr().err.count("Exporting") == 1 and predictor.metadata["validation"]["detections"] >= 3
    assert_agree(arrays(predictor(photo())), eager(mini("maskkeypoint"), photo()), least=3)
