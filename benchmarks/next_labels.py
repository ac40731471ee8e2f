"""Labelling the most uncertain images next, against a random choice: python next_labels.py SHARED [DATA ...]

A model is trained on a few images, more are chosen from the rest, and it is trained on for as many steps either way.
"""

import copy
import os
import sys
from concurrent.futures import ProcessPoolExecutor
from itertools import chain, product
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import torch
from printing import print_table

import zoo
from zoo.checkpoints.resolve import resolve
from zoo.data import Record, load_dataset
from zoo.evaluation import evaluate
from zoo.inference.torch_engines import Eager
from zoo.inference.usefulness import uncertainty
from zoo.nn.rcnn import RCNN
from zoo.training.defaults import FEWER_SAMPLES, chosen_recipe
from zoo.training.new_labels import build_for_data
from zoo.training.processes import Processes
from zoo.training.samples import Samples, epoch_batches
from zoo.training.trainer import Trainer

STEPS = 250  # of one image, in each round
SIZE = {"min_size": 256, "max_size": 352}
FIRST, FURTHER = 10, 15  # images
SEEDS = (0, 1)


def trained(start: RCNN, records: list[Record], seed: int) -> RCNN:
    """Gives the last weights of a default run, since a few validation images would choose an epoch by chance."""
    spec = start._card.spec
    given = {"seed": seed, "epochs": STEPS // len(records), "crop": 0, "start_scale": 1}
    recipe = chosen_recipe(given, spec, spec, records, 1)
    trainer = Trainer(copy.deepcopy(start), recipe, Processes(torch.device("cpu")))
    samples = Samples(records, spec, None, recipe, keeps=True)
    for epoch in range(recipe.epochs):
        for keys in epoch_batches(records, recipe, epoch, 0):
            trainer.advance([samples[key] for key in keys])
    return trainer.average


def compared(data: Path, seed: int) -> list[object]:
    torch.set_num_threads(1)
    dataset = load_dataset(data)
    pool, *held_out = dataset.splits.values()
    pool = [pool[index] for index in np.random.default_rng(seed).permutation(len(pool))]
    first, rest = pool[:FIRST], pool[FIRST:]
    start = build_for_data(resolve("fasterrcnn_resnet18_fpn_lite", **SIZE), dataset, {}, FEWER_SAMPLES)
    model = trained(start, first, seed)
    doubts = [uncertainty(result) for result in zoo.Predictor(model).stream(record.path for record in rest)]
    choices = [[rest[index] for index in np.argsort(doubts)[::-1][:FURTHER]], rest[:FURTHER]]
    row: list[object] = [data.name, seed]
    for chosen in choices:
        scores = evaluate(Eager(trained(model, first + chosen, seed)), [*chain(*held_out)], dataset.labels)
        row += [f"{scores['bbox']['AP']:.3f}", sum(len(record.labels) for record in chosen)]
    print(*row, flush=True)
    return row


if __name__ == "__main__":
    runs = product([Path(sys.argv[1], "data", name) for name in sys.argv[2:] or ["bccd"]], SEEDS)
    with ProcessPoolExecutor(os.cpu_count(), get_context("spawn")) as pool:
        rows = list(pool.map(compared, *zip(*runs, strict=True)))
    print_table("AP after the second round", ["Data", "Seed", "Uncertain", "Objects", "Random", "Objects"], rows)
