"""A new head is one file, new_head/disc.py, and all else follows from what it declares."""

import copy
import pickle
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import pytest
import torch
from mini_model import ARCHITECTURE
from support import ASTRONAUT, CAMERA, LITE, assert_holds_no_path, eager, mini, photo, python, tensor, unfiltered
from test_eager import person

import zoo
from zoo.export.onnx_presets import apply_preset, weights_of
from zoo.export.torch_graphs import scripted
from zoo.graph.contract import Contract
from zoo.graph.onnx_files import read_onnx, write_onnx
from zoo.nn import heads
from zoo.registry.catalogue import find_spec
from zoo.registry.presets import Preset
from zoo.validation.probes import photos
from zoo.validation.report import Disagreement
from zoo.validation.validate import validate

pytestmark = pytest.mark.xdist_group("new head")
FOLDER = Path(__file__).parent / "new_head"
SIDE = 160
EXTRAS = ["class_scores", "embeddings"]  # the box stage declares these in the same way
TINY = {"min_size": 128, "max_size": 128, "rpn_post_nms_top_n_test": 20, "box_detections_per_img": 3}


@pytest.fixture(scope="module")
def model():
    weights = mini("mask").state_dict()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(heads, "__path__", [*heads.__path__, str(FOLDER)])
        torch.manual_seed(0)
        model = zoo.create_model(ARCHITECTURE, None, heads=["disc", "mask"], extra_outputs=EXTRAS, **TINY)
        model.load_state_dict(weights, strict=False)
        yield model


@pytest.fixture(scope="module")
def file(model, tmp_path_factory):
    """The one capture, which has passed validation."""
    path = tmp_path_factory.mktemp("new_head") / "a.onnx"
    zoo.export_model(model, path, size=(SIDE, SIDE), batch=1)
    return path


def assert_on_the_masks(result):
    """Check the best detection's new outputs against its mask, which the package has placed in the image."""
    rows, columns = np.nonzero(result[0].pasted_masks()[0])
    sides = result.boxes[0, 2:] - result.boxes[0, :2]
    assert result.scores[0] > 0.5
    assert (np.abs(result.discs[0, :2] - [columns.mean(), rows.mean()]) < 0.1 * sides).all()
    assert result.discs[0, 2:] == pytest.approx(sides / 8, rel=0.3)
    assert result.cells.dtype == np.int64 and (result.cells[0] == (result.masks[0, ::2, ::2] > 0.5)).mean() > 0.85


def test_it_is_refused_without_the_output_that_it_reads(model):
    with pytest.raises(zoo.ZooError, match="The head disc reads masks"):
        zoo.create_model(LITE["faster"], None, heads=["disc"])


def test_only_models_that_use_it_store_its_settings(model):
    plain = find_spec(LITE["mask"]).override({})
    assert "disc_pool_size" in model._metadata.spec.to_dict() and "disc_pool_size" not in plain.to_dict()
    assert plain.override({"disc_pool_size": 5}).to_dict()["disc_pool_size"] == 5


def test_its_loss_reaches_its_layers_and_the_earlier_head(model):
    model = copy.deepcopy(model)
    model([tensor(photo(224, 300))], [person() | {"centres": torch.tensor([[90.0, 90]])}])["loss_disc"].backward()
    for layer in (model.roi_heads.disc_context, model.roi_heads.mask_predictor.mask_fcn_logits):
        assert layer.weight.grad.any()


def test_it_is_saved_and_pickled(model, tmp_path):
    zoo.save_model(model, tmp_path / "a.safetensors")
    expected = eager(model, photo())
    for again in (zoo.load_model(tmp_path / "a.safetensors"), pickle.loads(pickle.dumps(model))):
        assert len(expected["discs"]) and (eager(again, photo())["discs"] == expected["discs"]).all()


def test_it_is_drawn_and_written(model):
    result = unfiltered(model)(photo())
    assert_on_the_masks(result)
    x, y = result.discs[0, :2].tolist()
    assert min(replace(result, masks=None)[0].draw().getpixel((x, y))) == 255
    assert result.to_dict()["detections"][0]["cells"] == result.cells[0].tolist()


@pytest.mark.full
def test_it_exports_as_torchscript(model, tmp_path):
    report = zoo.export_model(model, tmp_path / "a.pt", size=(SIDE, SIDE), batch=1)
    assert report["detections"] >= 3 and {"discs", "cells"} < set(report["largest_gaps"])


@pytest.mark.full
def test_its_onnx_file_is_validated_on_every_declared_output_and_holds_no_path(file):
    assert {"discs", "cells", *EXTRAS} < set(read_onnx(file)[1].validation["largest_gaps"])
    assert_holds_no_path(file.read_bytes())


@pytest.mark.full
@pytest.mark.parametrize("name", ["discs", "cells"])
def test_validation_finds_its_broken_output(model, file, tmp_path, name):
    proto, contract = read_onnx(file)
    (node,) = [node for node in proto.graph.node if name in node.output]
    node.output[0] = "right"
    proto.graph.node.append(onnx.helper.make_node("Add", ["right", "right"], [name]))
    write_onnx(proto, contract, tmp_path / "a.onnx")
    with pytest.raises(Disagreement, match=f"{name} (is off by|differs in)"):
        validate(tmp_path / "a.onnx", model)


@pytest.mark.full
def test_its_file_runs_in_tiles_and_in_a_letterbox_without_torch(model, file, tmp_path):
    image = np.full((480, 560, 3), 120, np.uint8)
    image[300:460, 380:540] = photo(SIDE, SIDE)
    np.save(tmp_path / "a.npy", image)
    code = f"""
        import numpy, pickle, zoo, zoo.nn.heads
        zoo.nn.heads.__path__.append({str(FOLDER)!r})
        image = numpy.load("a.npy")
        tiled, whole = (zoo.Predictor(sys.argv[1], tile=tile, score_threshold=0.05) for tile in (240, None))
        results = tiled(image), whole(image[260:430, 330:])
        pickle.dump(results, open("results.pkl", "wb"))
    """
    python(code, file, cwd=tmp_path, without=["torch"])
    tiled, letterboxed = pickle.loads((tmp_path / "results.pkl").read_bytes())
    assert (tiled.boxes[0, :2] > [360, 280]).all()
    assert_on_the_masks(tiled)
    assert_on_the_masks(letterboxed)


@pytest.mark.full
@pytest.mark.parametrize("precision", ["fp16", "int8"])
def test_its_predictor_stays_in_fp32_in_an_onnx_file(model, file, tmp_path, precision):
    proto, contract = read_onnx(file)
    exact = weights_of(proto)
    contract = replace(contract, preset=replace(contract.preset, precision=precision))
    proto = apply_preset(proto, contract, photos([ASTRONAUT, CAMERA], 2))
    filters = {node.input[1] for node in proto.graph.node if node.op_type == "Conv"}
    in_fp32 = filters & {each.name for each in proto.graph.initializer if each.data_type == onnx.TensorProto.FLOAT}
    assert {name for name in in_fp32 if ".disc_" in name} == {"roi_heads.disc_predictor.weight"}
    write_onnx(proto, contract, tmp_path / "a.onnx")
    assert 0.8 < validate(tmp_path / "a.onnx", model, exact_weights=exact)["means"]["discs_closeness"] < 1


@pytest.mark.full
def test_its_predictor_stays_in_fp32_in_bf16(model):
    graph = scripted(model, Preset(precision="bf16"))
    head = list(graph.roi_heads.heads.children())[1]
    types = [next(layer.parameters()).dtype for layer in (head.context, head.head, head.predictor)]
    assert types == [torch.bfloat16, torch.bfloat16, torch.float32]
    discs = graph(torch.from_numpy(photo())[None])[Contract(model._metadata).outputs.index("discs")]
    assert discs[0, 0].numpy() == pytest.approx(eager(model, photo())["discs"][0], rel=0.1)
