"""What both projects' environments do. `work` is the folder through which they and `compare.py` talk."""

import json
import timeit
import warnings
from functools import partial

import numpy as np
import recipes
import torch
from cases import save_results
from PIL import Image


def put_tensors(model, kind, is_bgr, std, folder, detections):
    work = folder.parents[1]
    shapes = {key: list(value.shape) for key, value in model.state_dict().items()}
    if kind == "random":
        trained = {}
        recipe = recipes.random_recipe(shapes)
        _load(model, recipe, trained)
        recipes.condition(model, recipe, lambda: detections(_images(work)[0]))
    else:
        trained = dict(np.load(work / f"{kind}.npz"))
        recipe = recipes.trained_recipe(shapes, trained, is_bgr, std)
    _load(model, recipe, trained)
    (folder / "recipe.json").write_text(json.dumps(recipe))


def _load(model, recipe, trained):
    tensors = {key: torch.from_numpy(values) for key, values in recipes.tensors_of(recipe, trained).items()}
    model.load_state_dict(model.state_dict() | tensors)


def _images(work):
    return list(np.load(work / "pictures.npz")["pictures"])


def main(project_folder, jobs, build, save_small, official, case_for_photos):
    """A job is a case, "small", "catalogue", "time-CASE", or "photos-SHORT-LONG" for those in `photos.json`."""
    warnings.showwarning = lambda *_, **__: None  # mmdetection resets the filters
    torch.set_grad_enabled(False)
    work = project_folder.parent
    for job in jobs:
        folder = project_folder / job
        folder.mkdir(parents=True, exist_ok=True)
        if job == "small":
            save_small(folder)
        elif job == "catalogue":
            configs = json.loads((work / "catalogue.json").read_text())[project_folder.name]
            entries = {}
            for name, config in configs.items():
                model, text, url = official(config, folder)
                shapes = {key: list(value.shape) for key, value in model.state_dict().items()}
                entries[name] = {"config": text, "shapes": shapes, "url": url}
            (folder / "entries.json").write_text(json.dumps(entries))
        elif job.startswith("time-"):
            detections = build(job.removeprefix("time-"), folder, (800, 1333))
            seconds = timeit.repeat(partial(detections, _images(work)[0]), number=1, repeat=4)
            (folder / "seconds.json").write_text(json.dumps(seconds))
        elif job.startswith("photos-"):
            detections = build(case_for_photos, folder, tuple(int(side) for side in job.split("-")[1:]))
            paths = json.loads((work / "photos.json").read_text())
            photos = (np.array(Image.open(path).convert("RGB")) for path in paths)
            for index, photo in enumerate(photos):
                save_results(folder / f"{index}.npz", [detections(photo)])
        else:
            detections = build(job, folder)
            save_results(folder / "results.npz", [detections(image) for image in _images(work)])
