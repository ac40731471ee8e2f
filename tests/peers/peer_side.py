"""What every project's environment does. `work` is the folder through which they and `compare.py` talk."""

import json
import timeit
import warnings
from functools import partial

import numpy as np
import recipes
import torch
from cases import save_results
from PIL import Image


def put_tensors(model, kind, is_bgr, std, folder, detections, in_place=False):
    work = folder.parents[1]
    shapes = {key: list(value.shape) for key, value in model.state_dict().items()}
    if kind == "random":
        trained = {}
        recipe = recipes.random_recipe(shapes)
        _load(model, recipe, trained)
        recipes.condition(model, recipe, lambda: detections(images(work)[0]), in_place)
    else:
        trained = dict(np.load(work / f"{kind}.npz"))
        recipe = recipes.trained_recipe(shapes, trained, is_bgr, std)
    _load(model, recipe, trained)
    (folder / "recipe.json").write_text(json.dumps(recipe))


def _load(model, recipe, trained):
    tensors = {key: torch.from_numpy(values) for key, values in recipes.tensors_of(recipe, trained).items()}
    model.load_state_dict(model.state_dict() | tensors)


def images(work):
    return list(np.load(work / "pictures.npz")["pictures"])


def main(project_folder, jobs, build, writers, official=None, case_for_photos=None, timed_size=(800, 1333)):
    """A job is a case, "catalogue", "time-CASE", "photos-SHORT-LONG" for those in `photos.json`, or a key of `writers`.

    Each of `writers` is a function that fills a folder.
    """
    warnings.showwarning = lambda *_, **__: None  # mmdetection resets the filters
    torch.set_grad_enabled(False)
    work = project_folder.parent
    for job in jobs:
        folder = project_folder / job
        folder.mkdir(parents=True, exist_ok=True)
        if job in writers:
            writers[job](folder)
        elif job == "catalogue":
            configs = json.loads((work / "catalogue.json").read_text())[project_folder.name]
            entries = {}
            for name, config in configs.items():
                model, text, url = official(config, folder)
                shapes = {key: list(value.shape) for key, value in model.state_dict().items()}
                entries[name] = {"config": text, "shapes": shapes, "url": url}
            (folder / "entries.json").write_text(json.dumps(entries))
        elif job.startswith("time-"):
            detections = build(job.removeprefix("time-"), folder, timed_size)
            seconds = timeit.repeat(partial(detections, images(work)[0]), number=1, repeat=4)
            (folder / "seconds.json").write_text(json.dumps(seconds))
        elif job.startswith("photos-"):
            detections = build(case_for_photos, folder, tuple(int(side) for side in job.split("-")[1:]))
            paths = json.loads((work / "photos.json").read_text())
            photos = (np.array(Image.open(path).convert("RGB")) for path in paths)
            for index, photo in enumerate(photos):
                save_results(folder / f"{index}.npz", [detections(photo)])
        else:
            detections = build(job, folder)
            save_results(folder / "results.npz", [detections(image) for image in images(work)])
