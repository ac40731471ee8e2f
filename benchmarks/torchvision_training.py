"""Trains torchvision's Mask R-CNN by the recipe of examples/facades.sh, from the same starting weights.

python torchvision_training.py SHARED LABELS RUN [EPOCHS], where LABELS is the folder that the example split the data
into.
"""

import sys
from dataclasses import replace
from pathlib import Path

import torch
from sides import reference
from torchvision.models.detection.faster_rcnn import FastRCNNPredictor
from torchvision.models.detection.mask_rcnn import MaskRCNNPredictor

import zoo
from zoo.api.opening import open_engine
from zoo.build.loading import copy_frozen
from zoo.data import hold_out, load_dataset
from zoo.evaluation import evaluate, format_scores
from zoo.training.epochs import run_epochs
from zoo.training.new_labels import with_labels_of
from zoo.training.processes import Processes
from zoo.training.recipe import Recipe
from zoo.training.run_folder import BEST, RunRecord, earlier_run, fingerprint
from zoo.training.trainer import Trainer

NAME = "maskrcnn_resnet18_fpn_lite"
shared, labels, folder = map(Path, sys.argv[1:4])
given = {"epochs": int(sys.argv[4])} if sys.argv[4:] else {}
dataset, test = (load_dataset(labels / f"{name}.json", images=shared / "data/facades") for name in ("train", "test"))
dataset = replace(dataset, splits=dict(zip(("train", "val"), hold_out(dataset.records), strict=True)))
ours, theirs = with_labels_of(zoo.create_model(NAME), dataset, {}), reference(shared).untrained(NAME)
card = ours._card
spec = card.spec

theirs.roi_heads.box_predictor = FastRCNNPredictor(spec.box_fcs[-1], spec.num_classes)
theirs.roi_heads.mask_predictor = MaskRCNNPredictor(spec.mask_convs[-1], spec.mask_hidden, spec.num_classes)
theirs.roi_heads.detections_per_img = spec.box_detections_per_img
theirs.rpn._pre_nms_top_n["testing"] = spec.rpn_pre_nms_top_n_test
theirs.rpn._post_nms_top_n["testing"] = spec.rpn_post_nms_top_n_test
theirs.load_state_dict(ours.state_dict())
copy_frozen(ours, theirs)

trainer = Trainer(theirs, Recipe.choose(given, spec, len(dataset.splits["train"]), 1), Processes(torch.device("cpu")))
run = RunRecord(card, trainer.recipe, fingerprint(dataset), trainer.frozen)
if earlier := earlier_run(folder, resume=True, processes=trainer.processes):
    run, tensors = earlier
    trainer.restore(tensors)
run_epochs(trainer, run, dataset, folder)
print(format_scores(evaluate(open_engine(folder / BEST), test.records, test.labels)))
