"""A run's name stays text, wherever it is shown or names a file."""

from dataclasses import replace

import pytest
from support import mini

import zoo
from zoo.registry.metadata import Metadata
from zoo.registry.names import base_name, file_stem
from zoo.registry.run_summary import RunSummary
from zoo.registry.usage import load_lines


@pytest.mark.parametrize(
    ("name", "stem"),
    [
        ("nuclei-v2", "nuclei-v2"),
        ("細胞 v1.2", "細胞_v1_2"),
        ("../a\\b: `c`", "a_b_c"),
        ("--force", "force"),
        ("Nul", "Nul_"),
        ("..", "model"),
        ("細" * 100, "細" * 50),
    ],
)
def test_a_name_becomes_a_stem_that_any_system_accepts(name, stem):
    assert file_stem(name) == stem


def test_every_catalogue_name_is_its_own_stem():
    assert list(map(file_stem, zoo.list_models())) == zoo.list_models()


@pytest.mark.parametrize("name", ["", " ", "a\x1b[2J", "a" * 101, 3])
def test_a_name_that_cannot_be_shown_is_refused_at_once(name):
    with pytest.raises(zoo.ZooError, match=r"--name \(name= in Python\)"):
        zoo.train("absent", "absent", "absent", name=name)


def test_a_name_from_a_file_is_one_printable_line():
    document = replace(mini("faster")._metadata, run=RunSummary("a\n# b\x1b")).to_dict()
    assert Metadata.from_dict(document).display_name == "a # b\\x1b"


def test_the_working_folder_has_its_own_name(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert base_name(".") == base_name("a/..") == tmp_path.name


def test_the_line_that_loads_a_model_holds_all_that_it_needs():
    metadata = mini("faster")._metadata
    _, python, shell = load_lines('C:\\new "run"', metadata, False, "a.yaml")
    assert python.endswith(r'zoo.Predictor("C:\\new \"run\"", config="a.yaml")') and shell.endswith("--config a.yaml")
    with_own_head = metadata.with_spec(metadata.spec.override({"own_modules": ["box_head"]}))
    assert list(load_lines("a", with_own_head, False)) == ["To use it:", '  zoo.Predictor("a", box_head=module)']
