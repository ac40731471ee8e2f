"""One default run for training.py: python training_run.py MODEL DATA FOLDER KEYWORDS

It uses one thread and counts processor time, so that runs can share a machine. The export at the end is left out, since
it is the same for every recipe. The best checkpoint so far is kept after each epoch.
"""

import json
import shutil
import sys
import time
from pathlib import Path
from typing import Any

import torch

import zoo
from zoo.training import epochs, run

model, data, folder, keywords = sys.argv[1:]
epoch_line = epochs.epoch_line


def line_after_copying(record: Any) -> str:
    shutil.copy(Path(folder, "best.safetensors"), Path(folder, f"{len(record.epochs)}.safetensors"))
    return epoch_line(record)


torch.set_num_threads(1)
time.monotonic = time.process_time
epochs.epoch_line = line_after_copying
run.finish = lambda *_: {}
zoo.train(model, data, folder, device="cpu", resume=True, **json.loads(keywords))
