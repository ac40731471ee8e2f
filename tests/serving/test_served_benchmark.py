"""The benchmark of the server runs to its tables. The figures mean nothing."""

import re
import shutil

import pytest
from script_runs import copy_script, run_script
from support import ROOT, linux_only, mini_file


@pytest.mark.full
@linux_only
def test_the_benchmark_measures_a_load_and_a_soak(tmp_path, capsys):
    constants = {"REQUESTS": 4, "SOAK_REQUESTS": 14, "SOAK_READINGS": 2}
    script = copy_script("benchmarks/serving.py", tmp_path, **constants)
    shutil.copy(ROOT / "benchmarks/printing.py", script.parent)
    assert run_script(script, "load", "160x120", 1, mini_file()) == run_script(script, "soak", mini_file()) == 0
    printed = capsys.readouterr().out
    assert re.search(r"\| 160x120( \| [\d.]+){3} \| \d+% \|", printed) and "| Ratio |" in printed
    assert "'200': 6" in printed and "'abandoned': 2" in printed and re.search(r"\| 14 \| \d+ \|", printed)
