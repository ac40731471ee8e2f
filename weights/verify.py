"""Fetches one model of the catalogue, validates its ONNX file against the real weights, and scores it on COCO."""

import argparse
import sys
from pathlib import Path

from zoo.data import load_dataset
from zoo.engine_choice import open_engine
from zoo.evaluation import evaluate
from zoo.export.model_files import catalogue_file
from zoo.export.revalidation import revalidate
from zoo.registry.catalogue import manifests_of
from zoo.validation.report import report_lines

# Below the manifest's figure, which is for all of val2017. The AP of a part of it scatters by about this much.
MAX_AP_SHORTFALL = 0.02


def verify(name: str, annotations: Path, images: int) -> list[str]:
    """Gives the figures that fall short."""
    dataset = load_dataset(annotations)
    records = list(dataset.records)
    records = records[:: max(1, len(records) // images)]
    path = catalogue_file(name, "onnx")
    print(*report_lines(revalidate(path, name, samples=[record.path for record in records])), sep="\n")
    scores = evaluate(open_engine(path), records, dataset.labels)
    shortfalls = []
    for kind, claimed in manifests_of(name)[0].models[name].items():
        line = f"{name}: {kind} AP {scores[kind]['AP']:.3f} on {len(records)} images; the manifest has {claimed:.3f}"
        print(line)
        if scores[kind]["AP"] < claimed - MAX_AP_SHORTFALL:
            shortfalls.append(line)
    return shortfalls


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name")
    parser.add_argument("annotations", type=Path, help="instances_val2017.json, or person_keypoints_val2017.json")
    parser.add_argument("--pictures", type=int, default=1000, help="about how many to score, evenly spread")
    arguments = parser.parse_args()
    sys.exit("\n".join(verify(arguments.name, arguments.annotations, arguments.images)) or None)
