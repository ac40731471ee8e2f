"""Installs into a clean environment, and runs the main job outside the checkout."""

import json
import shutil
import subprocess
import sys

import numpy as np
import pytest
from support import ASTRONAUT, BOTH, LITE, ROOT, assert_agree, eager, lite, photo

from zoo.export.model_files import catalogue_file
from zoo.inference.engine import detections_in_row


def sh(*arguments, cwd, check=True):
    done = subprocess.run(list(map(str, arguments)), cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0 or not check, done.stdout + done.stderr
    return done


@pytest.fixture
def scripts(tmp_path):
    sh(sys.executable, "-m", "venv", "env", cwd=tmp_path)
    return tmp_path / "env" / ("Scripts" if sys.platform == "win32" else "bin")


def install(scripts, source, extra=""):
    folder = scripts.parents[1]
    address = f"git+{ROOT.as_uri()}".replace("///", "//localhost/")  # older pips want a host
    if source == "wheel":
        sh(sys.executable, "-m", "build", "--wheel", "--no-isolation", "-o", folder, cwd=ROOT)
        (wheel,) = folder.glob("*.whl")
        assert wheel.stat().st_size < 45e6
        address = wheel.as_uri()
    sh(scripts / "pip", "uninstall", "-y", "rcnn-zoo", cwd=folder)
    sh(scripts / "pip", "install", "--no-compile", f"rcnn-zoo{extra} @ {address}", cwd=folder)


@pytest.mark.further_environment
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_without_torch(tmp_path, scripts, source):
    install(scripts, source)
    assert "No module named 'torch'" in sh(scripts / "python", "-c", "import torch", cwd=tmp_path, check=False).stderr
    for name in (*LITE.values(), BOTH):
        sh(scripts / "rcnn-zoo", "predict", name, ASTRONAUT, "-o", name, cwd=tmp_path)
        assert json.loads((tmp_path / name / "results.json").read_text())[0]["score"] > 0.8
    export = sh(scripts / "python", "-m", "zoo", "export", LITE["faster"], "-o", "a.onnx", cwd=tmp_path, check=False)
    assert "install 'rcnn-zoo[torch]'" in export.stderr


@pytest.mark.further_environment
def test_with_torch(tmp_path, scripts):
    for source, file in (("wheel", "a.onnx"), ("git", "a.pt")):
        install(scripts, source, "[torch]")
        assert "agree with eager" in sh(scripts / "rcnn-zoo", "export", LITE["faster"], "-o", file, cwd=tmp_path).stdout
        sh(scripts / "rcnn-zoo", "predict", file, ASTRONAUT, cwd=tmp_path)
    shutil.rmtree(scripts.parent)  # gigabytes


@pytest.mark.further_environment
@pytest.mark.skipif(sys.version_info[:2] != (3, 11), reason="later Pythons have no build of it")
def test_the_oldest_onnx_runtime_for_python_3_11(tmp_path, scripts):
    sh(scripts / "pip", "install", "--no-compile", "onnxruntime==1.15.0", "numpy<2", cwd=tmp_path)
    np.save(tmp_path / "images.npy", photo()[None])
    code = """if True:
        import sys, numpy, onnxruntime
        session = onnxruntime.InferenceSession(sys.argv[1], providers=["CPUExecutionProvider"])
        outputs = session.run(None, {"images": numpy.load("images.npy")})
        numpy.savez("out.npz", **{port.name: each for port, each in zip(session.get_outputs(), outputs)})
    """
    for family, name in LITE.items():
        sh(scripts / "python", "-c", code, catalogue_file(name, "onnx"), cwd=tmp_path)
        assert_agree(detections_in_row(dict(np.load(tmp_path / "out.npz")), 0), eager(lite(family), photo()))
