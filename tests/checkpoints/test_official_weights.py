"""The official downloads, from a local server that stands in for them."""

import hashlib
import io
import json
import pickle
import re
import runpy
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import safetensors.torch
import torch
from recordings import their_tensors
from support import ASTRONAUT, BOTH, OF_TORCHVISION, ROOT, command, photo, python, refusal, tensor
from torchvision.models import get_model_weights
from twins import REDUCED, SMALLEST, assert_like_torchvision, conditioned, stock

import zoo
from zoo.export import publishing
from zoo.files import write_bytes
from zoo.hub.downloads import weights_file, weights_path
from zoo.registry import catalogue
from zoo.resolving import first_use, resolve

NAME = "maskrcnn_resnet50_fpn"


@pytest.mark.parametrize("name", OF_TORCHVISION)
def test_the_manifests_match_torchvisions(name):
    every, manifests = get_model_weights(name), catalogue.manifests_of(name)
    assert {each.tag for each in manifests} == {each.name for each in every} and manifests[0].tag == every.DEFAULT.name
    for manifest in manifests:
        theirs, metadata = every[manifest.tag], manifest.metadata(name)
        assert manifest.url == theirs.url and theirs.url.endswith(f"-{manifest.sha256}.pth")
        assert list(metadata.labels.names[1:]) == theirs.meta["categories"][1:]
        assert list(metadata.labels.keypoint_names) == theirs.meta.get("keypoint_names", [])
        figures = [value / 100 for value in theirs.meta["_metrics"]["COCO-val2017"].values()]
        assert list(manifest.models[name].values()) == pytest.approx(figures)
        assert manifest.bn_eps == (0 if name.endswith("resnet50_fpn") and manifest.tag == "COCO_V1" else 1e-5)


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests += 1
        body = self.server.spoilt.pop(0) if self.server.spoilt else self.server.body
        if "Python" in self.headers["User-Agent"]:
            return self.send_error(403)
        start = int(self.headers.get("Range", "bytes=0-")[6:-1]) if self.server.takes_ranges else 0
        if start and start >= len(self.server.body):
            return self.send_error(416)
        self.send_response(206 if start else 200)
        self.send_header("Content-Length", str(len(self.server.body) - start))
        self.end_headers()
        self.server.sent += len(body[start:])
        self.wfile.write(body[start:])

    def log_message(self, *_):
        pass


@pytest.fixture
def serve(monkeypatch, tmp_path):
    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    server.requests, server.sent, server.spoilt, server.takes_ranges = 0, 0, [], True
    threading.Thread(target=server.serve_forever, daemon=True).start()
    monkeypatch.setenv("TORCH_HOME", str(tmp_path))
    monkeypatch.setenv(first_use.SKIP, "1")  # most stand-ins have random weights

    def serve(body, name=NAME):
        server.body, manifest = body, catalogue.manifests_of(name)[0]
        algorithm, start = manifest.checksum
        url = f"http://127.0.0.1:{server.server_port}/{manifest.url.rpartition('/')[2]}"
        manifest = replace(manifest, url=url, **{algorithm: hashlib.new(algorithm, body).hexdigest()[: len(start)]})
        for module in (catalogue, resolve):
            monkeypatch.setattr(module, "manifests", lambda: (manifest,))
        return server, manifest

    yield serve
    server.shutdown()
    server.server_close()


@torch.no_grad()
@pytest.mark.full
def test_a_file_in_the_official_layout_loads_with_its_eps_and_is_fetched_once(serve):
    state = conditioned(NAME, **REDUCED).state_dict()
    theirs, old, file = stock(NAME, **REDUCED), {"backbone.body.bn1.num_batches_tracked": torch.tensor(0)}, io.BytesIO()
    theirs.load_state_dict(state)
    for module in theirs.modules():
        module.eps = 0.0
    for key, value in state.items():
        key = re.sub(r"(_blocks\.\d)\.0\.", r"\1.", key).replace("head.conv.0.0.", "head.conv.")
        old[re.sub(r"mask_head\.(\d)\.0", lambda match: f"mask_head.mask_fcn{int(match[1]) + 1}", key)] = value
    assert {"roi_heads.mask_head.mask_fcn4.bias", "backbone.fpn.layer_blocks.0.weight", "rpn.head.conv.bias"} <= set(
        old
    )
    torch.save(old, file, _use_new_zipfile_serialization=False)
    server, manifest = serve(file.getvalue())

    zoo.create_model(NAME, weights=None)
    assert server.requests == 0
    image = [tensor(photo(384, 512))]
    for weights in ("default", "coco_v1", get_model_weights(NAME).DEFAULT, weights_path(manifest)):
        assert resolve.resolve(NAME, weights, **REDUCED).metadata.spec.backbone.bn_eps == 0
    model = zoo.create_model(NAME, **REDUCED)
    assert model.backbone.body.bn1.eps == 0 and model.label_names[18] == "dog" and server.requests == 1
    assert_like_torchvision(model(image)[0], theirs(image)[0], least=10)


def test_a_spoilt_download_is_fetched_again_and_so_is_a_damaged_copy(serve):
    server, manifest = serve(b"weights" * 1000)
    server.spoilt = [b"Weights" * 1000, b"WEights" * 1000]
    with pytest.raises(zoo.ZooError, match="checksum error"):
        weights_file(manifest)
    assert [path for path in weights_path(manifest).parent.iterdir() if path.suffix != ".lock"] == []
    server.spoilt = [b"Weights" * 1000]
    weights_file(manifest).write_bytes(b"damaged in the cache")
    assert weights_file(manifest).read_bytes() == server.body


def test_a_whole_file_with_another_hash_is_named_with_both_and_not_fetched_for_ever(serve):
    server, manifest = serve(b"weights")
    server.body = b"replaced"
    both = f"starts {hashlib.sha256(server.body).hexdigest()[:8]}, not {manifest.sha256}"
    for _ in range(2):
        with pytest.raises(zoo.ZooError, match=f"arrives whole, but its sha256 {both}"):
            weights_file(manifest)
    assert server.requests == 2


def test_a_download_that_drops_five_times_finishes(serve):
    server, manifest = serve(bytes(range(256)) * 1000)
    server.spoilt = [server.body[: 1000 * count] for count in range(1, 6)]
    assert weights_file(manifest).read_bytes() == server.body


def test_a_damaged_file_that_was_placed_by_hand_is_named_by_its_checksum(serve):
    server, manifest = serve(b"weights")
    server.shutdown()
    server.server_close()
    write_bytes(weights_path(manifest), b"weigh")
    with pytest.raises(zoo.ZooError, match=rf"checksum error: its sha256 starts \w+, not {manifest.sha256}"):
        weights_file(manifest)


def test_a_mirror_stands_in_for_the_owners_host(serve, tmp_path, monkeypatch):
    server, manifest = serve(b"weights")
    write_bytes(tmp_path / "mirror" / weights_path(manifest).name, b"weights")
    monkeypatch.setenv("RCNN_ZOO_MIRROR", (tmp_path / "mirror").as_uri())
    assert weights_file(manifest).read_bytes() == b"weights" and server.requests == 0


def test_a_host_that_is_down_holds_up_only_its_own_models(tmp_path, monkeypatch):
    monkeypatch.setenv("TORCH_HOME", str(tmp_path))
    monkeypatch.setenv("RCNN_ZOO_MIRROR", (tmp_path / "empty").as_uri())
    published = []
    monkeypatch.setattr(publishing, "publish_model", lambda *_, inside: published.append(inside))
    message = refusal("publish", f"{NAME},{BOTH}", "-o", tmp_path / "out")
    assert published == [BOTH] and f"could not be fetched: {NAME}" in message


@pytest.mark.full
def test_a_lite_model_runs_where_the_home_folder_cannot_be_written(tmp_path):
    (tmp_path / "home").touch()  # a file, since root may write to any folder
    environment = {"HOME": tmp_path / "home", "RCNN_ZOO_CACHE": "", "XDG_CACHE_HOME": ""}
    code = f"import zoo; print(zoo.Predictor({BOTH!r})({str(ASTRONAUT)!r}).names[0])"
    assert python(code, env=environment).strip() == "person"


def stand_in(serve, monkeypatch, tmp_path, edit):
    """Serves the bundled weights, edited, as if they were official ones."""
    state = safetensors.torch.load_file(ROOT / "weights/resnet18_fpn_lite.safetensors")
    key, change = edit
    state[key] = change(state[key].float()).contiguous()
    bundled = replace(catalogue.manifests_of(BOTH)[0], file=None, url="/stand_in.safetensors")
    monkeypatch.setattr(catalogue, "manifests", lambda: (bundled,))
    serve(safetensors.torch.save(state), BOTH)
    monkeypatch.delenv(first_use.SKIP)
    monkeypatch.setenv("RCNN_ZOO_CACHE", str(tmp_path / "cache"))


FIRST = "backbone.body.conv1.weight"


@pytest.mark.parametrize(
    ("edit", "fault"),
    [
        ((FIRST, lambda filters: filters / 57), "does not find the person"),
        pytest.param(("roi_heads.mask_predictor.mask_fcn_logits.weight", torch.neg), "mask", marks=pytest.mark.full),
        pytest.param(
            ("roi_heads.keypoint_predictor.kps_score_lowres.weight", lambda each: each.flip(1)),
            "misplaces",
            marks=pytest.mark.full,
        ),
    ],
)
def test_official_weights_that_would_be_wrong_are_named_and_leave_no_file(serve, monkeypatch, tmp_path, edit, fault):
    stand_in(serve, monkeypatch, tmp_path, edit)
    assert re.search(f"{BOTH} fails its first check: .*{fault}", refusal("download", BOTH, "-o", tmp_path))
    assert re.search(fault, refusal("export", BOTH, "-o", tmp_path / "a.onnx", "--set", "min_size=64"))
    assert list(tmp_path.rglob("*.onnx")) == []


@pytest.mark.full
@pytest.mark.parametrize("use", [zoo.create_model, zoo.Predictor])
def test_official_weights_that_are_right_are_checked_once(serve, monkeypatch, tmp_path, use, capsys):
    stand_in(serve, monkeypatch, tmp_path, (FIRST, torch.clone))
    for _ in range(2):
        use(BOTH, min_size=64)
    assert capsys.readouterr().err.count("on a known photo") == 1


@pytest.mark.full
def test_official_weights_are_not_refused_for_the_look_of_their_first_filters(serve, monkeypatch, tmp_path):
    stand_in(serve, monkeypatch, tmp_path, (FIRST, lambda filters: filters.flip(1)))
    assert zoo.Predictor(BOTH, **REDUCED)(ASTRONAUT).names[0] == "person"


def test_two_processes_at_once_leave_one_good_file(serve):
    server, manifest = serve(b"weights" * 3_000_000)
    code = f"from zoo.hub.downloads import Manifest, weights_file; weights_file({manifest!r})"
    with ThreadPoolExecutor() as pool:
        list(pool.map(python, [code] * 2))
    assert weights_path(manifest).read_bytes() == server.body and server.requests == 1


@pytest.mark.parametrize("takes_ranges", [True, False])
def test_a_download_that_was_cut_short_goes_on(serve, takes_ranges, capsys):
    server, manifest = serve(bytes(range(256)) * 1000)
    server.takes_ranges = takes_ranges
    server.spoilt = [server.body[:length] for length in (1000, 5000, 9000, 9000, 9000, 9000)]
    with pytest.raises(zoo.ZooError, match="goes on from where it stopped"):
        weights_file(manifest)
    assert weights_file(manifest).read_bytes() == server.body
    assert (server.sent == len(server.body)) == takes_ranges and " of 0 MB" in capsys.readouterr().err


def test_a_download_that_was_killed_at_its_last_byte_is_kept(serve):
    server, manifest = serve(b"weights")
    path = weights_file(manifest)
    path.rename(path.with_name(f".{path.name}.part"))
    assert weights_file(manifest).read_bytes() == server.body and server.sent == len(server.body)


@pytest.mark.usefixtures("brief_validation")
@pytest.mark.full
def test_a_detectron2_model_is_fetched_and_run_without_torch_and_validated_with_it(serve, tmp_path, capsys):
    name = "maskrcnn_resnet50_fpn_lsj_detectron2_400ep"
    tensors = {key: values.numpy() for key, values in their_tensors("detectron2/lazy_lsj").items()}
    _, manifest = serve(pickle.dumps({"model": tensors, "__author__": "Detectron2 Model Zoo"}), name)
    code = f"""
        from zoo.registry import catalogue
        from zoo.registry.catalogue import Manifest
        catalogue.manifests = lambda: ({manifest!r},)
        from zoo.cli import main
        main()
    """
    options = [each for key, value in SMALLEST.items() for each in ("--set", f"{key}={value}")]
    done = python(code, "predict", name, ASTRONAUT, *options, cwd=tmp_path, without=["torch"], check=False)
    assert done.stderr.startswith("The licence of these weights: CC BY-SA 3.0") and done.returncode == 0, done.stderr
    assert "Checking the CPU-optimised graph" in done.stderr
    assert len(json.loads((tmp_path / "out/results.json").read_text())) == 6

    command("download", name, *options, "-o", tmp_path)
    command("info", tmp_path / f"{name}.onnx")
    command("validate", tmp_path / f"{name}.onnx")
    assert re.search(r"CC BY-SA.*with other weights.*Validated in onnxruntime: 6", capsys.readouterr().out, re.S)
    renamed = weights_path(manifest).rename(tmp_path / "renamed.pkl")
    assert zoo.load_model(renamed).label_names[17] == "dog"


def test_an_unreachable_address_names_a_bundled_model(serve):
    server, _ = serve(b"")
    server.shutdown()
    server.server_close()
    with pytest.raises(zoo.ZooError, match=r"cannot be reached.*maskrcnn_resnet18_fpn_lite"):
        zoo.create_model(NAME)


@pytest.mark.usefixtures("brief_validation")
@pytest.mark.full
def test_the_release_check_confirms_the_bundled_weights_figures_and_fails_for_higher_ones(shared, monkeypatch):
    script = runpy.run_path(ROOT / "weights/verify.py")
    figures = catalogue.manifests_of(BOTH)[0].models[BOTH]
    true_claim = figures["segm"]
    monkeypatch.setitem(figures, "segm", 0.9)
    (shortfall,) = script["verify"](BOTH, shared / "data/coco/annotations/person_keypoints_val.json", 40)
    assert float(re.search(r"segm AP (\S+)", shortfall)[1]) >= true_claim - script["MAX_AP_SHORTFALL"]
