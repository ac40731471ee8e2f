"""New processes that have torch and torchvision imported already, which saves each of them five seconds."""

import multiprocessing
import os
import subprocess
import tempfile
import textwrap
from pathlib import Path

# It is text, since a function would import its module, and with that `zoo`, before the code has its turn.
START = """
import os, sys
os.chdir(cwd)
os.environ.clear()
os.environ.update(env)
for descriptor, path in enumerate(outputs, 1):
    os.dup2(os.open(path, os.O_WRONLY), descriptor)
sys.argv[1:] = arguments
sys.path.insert(0, "")
sys.modules.update(dict.fromkeys(without))
assert "zoo" not in sys.modules and "huggingface_hub" not in sys.modules
exec(code, {"__name__": "__main__"})
"""


def forked_python(code, *arguments, cwd, env=None, without=(), check=True):
    """Do as `support.python` does, in a fork of a process that has imported torch and torchvision but not `zoo`."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["torch", "torchvision"])
    with tempfile.TemporaryDirectory() as folder:
        outputs = Path(folder, "stdout"), Path(folder, "stderr")
        for path in outputs:
            path.touch()
        variables = {
            "code": textwrap.dedent(code),
            "arguments": [str(each) for each in arguments],
            "cwd": cwd,
            "env": os.environ | {key: str(value) for key, value in (env or {}).items()},
            "without": without,
            "outputs": outputs,
        }
        process = context.Process(target=exec, args=(START, variables))
        process.start()
        process.join()
        done = subprocess.CompletedProcess(arguments, process.exitcode, *(path.read_text() for path in outputs))
    assert done.returncode == 0 or not check, done.stdout + done.stderr
    return done.stdout if check else done
