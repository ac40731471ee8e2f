"""Installs into a clean environment, and runs the main job outside the checkout."""

import json
import subprocess
import sys

import pytest
from support import ASTRONAUT, LITE, ROOT


def sh(*arguments, cwd, check=True):
    done = subprocess.run(list(map(str, arguments)), cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0 or not check, done.stdout + done.stderr
    return done


@pytest.mark.parametrize(
    ("source", "extra"), [("wheel", ""), pytest.param("git", "[torch]", marks=pytest.mark.full)], ids=["wheel", "git"]
)
def test_a_clean_install(tmp_path, source, extra):
    scripts = tmp_path / "env" / "bin"
    if source == "wheel":
        sh(sys.executable, "-m", "build", "--wheel", "--no-isolation", "-o", tmp_path, cwd=ROOT)
        (wheel,) = tmp_path.glob("*.whl")
        assert wheel.stat().st_size < 45e6
    sh(sys.executable, "-m", "venv", "env", cwd=tmp_path)
    address = wheel.as_uri() if source == "wheel" else f"git+{ROOT.as_uri()}"
    sh(scripts / "pip", "install", "--no-compile", f"rcnn-zoo{extra} @ {address}", cwd=tmp_path)
    assert bool(sh(scripts / "python", "-c", "import torch", cwd=tmp_path, check=False).returncode) != bool(extra)

    for name in LITE.values():
        sh(scripts / "rcnn-zoo", "predict", name, ASTRONAUT, "-o", name, cwd=tmp_path)
        assert json.loads((tmp_path / name / "results.json").read_text())[0]["score"] > 0.8
    export = sh(scripts / "python", "-m", "zoo", "export", LITE["faster"], "-o", "a.onnx", cwd=tmp_path, check=False)
    assert "agree with eager" in export.stdout if extra else "install 'rcnn-zoo[torch]'" in export.stderr
