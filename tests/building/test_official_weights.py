"""The official downloads, from a local server that stands in for them."""

import hashlib
import io
import re
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import torch
from support import photo, python, tensor
from torchvision.models import get_model_weights
from twins import REDUCED, assert_like_torchvision, conditioned, stock

import zoo
from zoo.build import resolve
from zoo.hub.downloads import weights_file, weights_path
from zoo.registry import catalogue

NAME = "maskrcnn_resnet50_fpn"


@pytest.mark.parametrize("name", [name for name in zoo.list_models() if "lite" not in name])
def test_the_manifests_match_torchvisions(name):
    every, manifests = get_model_weights(name), catalogue.manifests_of(name)
    assert {each.tag for each in manifests} == {each.name for each in every} and manifests[0].tag == every.DEFAULT.name
    for manifest in manifests:
        theirs, card = every[manifest.tag], manifest.card(name)
        assert manifest.url == theirs.url and theirs.url.endswith(f"-{manifest.sha256}.pth")
        assert list(card.labels.names[1:]) == theirs.meta["categories"][1:]
        assert list(card.labels.keypoint_names) == theirs.meta.get("keypoint_names", [])
        figures = [value / 100 for value in theirs.meta["_metrics"]["COCO-val2017"].values()]
        assert list(manifest.models[name].values()) == pytest.approx(figures)
        assert manifest.bn_eps == (0 if name.endswith("resnet50_fpn") and manifest.tag == "COCO_V1" else 1e-5)


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests += 1
        body = self.server.spoilt.pop(0) if self.server.spoilt else self.server.body
        self.send_response(200)
        self.send_header("Content-Length", str(len(self.server.body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture
def serve(monkeypatch, tmp_path):
    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    server.requests, server.spoilt = 0, []
    threading.Thread(target=server.serve_forever, daemon=True).start()
    monkeypatch.setenv("TORCH_HOME", str(tmp_path))

    def serve(body):
        server.body, prefix = body, hashlib.sha256(body).hexdigest()[:8]
        url = f"http://127.0.0.1:{server.server_port}/{NAME}_coco-{prefix}.pth"
        manifest = replace(catalogue.manifests_of(NAME)[0], url=url, sha256=prefix)
        for module in (catalogue, resolve):
            monkeypatch.setattr(module, "manifests", lambda: (manifest,))
        return server, manifest

    yield serve
    server.shutdown()
    server.server_close()


@torch.no_grad()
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
        model = zoo.create_model(NAME, weights, **REDUCED)
        assert model.backbone.body.bn1.eps == 0
    assert_like_torchvision(zoo.create_model(NAME, **REDUCED)(image)[0], theirs(image)[0], least=10)
    assert server.requests == 1 and zoo.create_model(NAME).label_names[18] == "dog"


def test_a_spoilt_download_is_a_checksum_error_and_the_retry_is_clean(serve):
    server, manifest = serve(b"weights" * 1000)
    server.spoilt = [b"weights" * 10, b"Weights" * 1000]
    for _ in range(2):
        with pytest.raises(zoo.ZooError, match="checksum error"):
            weights_file(manifest)
        assert list(weights_path(manifest).parent.iterdir()) == []
    weights_file(manifest).write_bytes(b"damaged in the cache")
    assert weights_file(manifest).read_bytes() == server.body


def test_two_processes_at_once_leave_one_good_file(serve):
    server, manifest = serve(b"weights" * 3_000_000)
    code = f"from zoo.hub.downloads import Manifest, weights_file; weights_file({manifest!r})"
    with ThreadPoolExecutor() as pool:
        list(pool.map(python, [code] * 2))
    assert [path.read_bytes() == server.body for path in weights_path(manifest).parent.iterdir()] == [True]


def test_an_unreachable_address_names_a_bundled_model(serve):
    server, _ = serve(b"")
    server.shutdown()
    server.server_close()
    with pytest.raises(zoo.ZooError, match=r"cannot be reached.*maskrcnn_resnet18_fpn_lite"):
        zoo.create_model(NAME)
