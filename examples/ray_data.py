"""Runs a folder through Ray Data, with a predictor in each worker: python examples/ray_data.py MODEL FOLDER OUT

It writes JSON lines, one for each image. Set RAY_ADDRESS to use a cluster; MODEL is then a name or an hf:// address,
and the folders are ones that every machine reaches.
"""

import json
import os
import sys

os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")

import ray

import zoo

WORKERS = 2


class Detect:
    def __init__(self, model: str) -> None:
        self.predictor = zoo.Predictor(model, threads=1)

    def __call__(self, row: dict) -> dict:
        try:
            return {"path": row["path"], "result": json.dumps(self.predictor(row["bytes"]).to_dict()), "error": ""}
        except zoo.ZooError as error:
            return {"path": row["path"], "result": "", "error": str(error)}


def main(model: str, folder: str, output: str) -> None:
    files = ray.data.read_binary_files(folder, include_paths=True, file_extensions=["jpg", "jpeg", "png"])
    workers = ray.data.ActorPoolStrategy(size=WORKERS)
    # Half a core each leaves room for reading and writing on a small machine.
    files.map(Detect, fn_constructor_args=[model], compute=workers, num_cpus=0.5).write_json(output)


if __name__ == "__main__":
    main(*sys.argv[1:])
