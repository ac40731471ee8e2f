"""Runs one image in a new process without torch, and prints its peak memory in MB: MODEL IMAGE [PROVIDER]"""

import re
import sys
from pathlib import Path

import zoo

sys.modules["torch"] = None  # `import zoo` does not load it, and now nothing can

model, image, *providers = sys.argv[1:]
assert len(zoo.Predictor(model, providers=providers or None, score_threshold=0.05)(image))
print(int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]) // 1000)
