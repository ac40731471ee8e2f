"""What an export shows and says while it works, and what `publish` leaves behind."""

import io
import json
import sys
from contextlib import redirect_stderr
from pathlib import Path

import pytest
from rich.console import Console
from rich.progress import Progress
from support import MINI, command, refusal

import zoo
from zoo.export import publishing
from zoo.export.progress import export_progress
from zoo.validation.report import report_lines


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.fixture
def terminal(monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setenv("COLUMNS", "120")
    for name in ("TTY_COMPATIBLE", "TTY_INTERACTIVE"):
        monkeypatch.delenv(name, raising=False)
    return Terminal()


def test_an_export_shows_its_stages_on_a_terminal_but_not_in_its_json(terminal, brief_validation, tmp_path, capsys):
    with redirect_stderr(terminal):
        command("export", MINI["faster"], "-o", tmp_path / "[red]a.pt", "--json")
    assert json.loads(capsys.readouterr().out)["passed"]
    shown = terminal.getvalue()
    stages = [shown.index(f"Exporting [red]a.pt: {stage}") for stage in ("building the graph", "validating", "saving")]
    assert stages == sorted(stages)


def test_no_stage_is_shown_in_a_pipe(monkeypatch, capsys):
    monkeypatch.setenv("FORCE_COLOR", "1")
    with export_progress("a.pt") as show_stage:
        show_stage("validating")
    assert capsys.readouterr() == ("", "")


def test_no_stage_is_shown_without_rich(terminal, monkeypatch):
    monkeypatch.setitem(sys.modules, "rich", None)
    with redirect_stderr(terminal), export_progress("a.pt") as show_stage:
        show_stage("validating")
    assert terminal.getvalue() == ""


def test_no_stage_is_shown_inside_another_progress_bar(terminal):
    with redirect_stderr(terminal), Progress(console=Console(stderr=True)), export_progress("a.pt") as show_stage:
        show_stage("validating")
    assert "validating" not in terminal.getvalue()


def test_the_stage_outlasts_a_silenced_converter_and_ends_with_a_failure(terminal, capsys):
    with redirect_stderr(terminal):
        with pytest.raises(zoo.ZooError), export_progress("a.tflite") as show_stage:
            print("for the pipe")
            with redirect_stderr(io.StringIO()):
                show_stage("building the graph")
                assert "building the graph" in terminal.getvalue()
            raise zoo.ZooError("It failed.")
        assert sys.stderr is terminal
    assert capsys.readouterr().out == "for the pipe\n"


def test_a_report_counts_in_the_singular():
    report = {"runtime": "onnxruntime", "detections": 1, "batches": [{"pictures": ["a"]}], "warnings": []}
    report["accuracy"] = {"pictures": 1, "AP": {"bbox": 0.5}}
    verdict, accuracy = report_lines(report)
    assert "1 detection in 1 image agrees with eager" in verdict and "AP on 1 image:" in accuracy


@pytest.mark.parametrize(
    ("options", "keyword"),
    [
        ({"precision": "int8"}, "samples="),
        ({"max_ap_loss": 0.1}, "data="),
        ({"tunable": True, "triton": "served"}, "tunable=True"),
    ],
)
def test_a_refusal_names_the_python_keyword(options, keyword, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(zoo.ZooError, match=keyword):
        zoo.export_model(MINI["faster"], "a.onnx", **options)


def test_publish_keeps_other_runs_out_and_leaves_no_lock_file(tmp_path, monkeypatch):
    publish = ["publish", MINI["faster"], "-o", tmp_path]

    def publish_while_another_run_starts(model, destination, *_):
        for _attempt in range(2):  # a run that is refused must not remove the lock
            assert "another run is writing there" in refusal(*publish)
        Path(destination.folder, "README.md").touch()

    monkeypatch.setattr(publishing, "publish_model", publish_while_another_run_starts)
    command(*publish)
    assert [path.name for path in tmp_path.iterdir()] == ["README.md"]
