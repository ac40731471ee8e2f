"""One run of the loop that torchvision's tutorial teaches: python tutorial_loop.py CHECKPOINT DATA FOLDER KEYWORDS

Its numbers are the tutorial's: SGD at 0.005 on batches of two, a warm-up over the first epoch, a tenth of the rate
after every third, and mirrored images. It stops when `time` is over, which is counted as in training_run.py.
"""

import json
import sys
import time
from itertools import count
from pathlib import Path

import torch

import zoo
from zoo.data import Record, load_dataset
from zoo.media.images import read_image

BATCH_SIZE = 2


def sample(record: Record) -> tuple[torch.Tensor, dict[str, torch.Tensor]]:
    image = torch.from_numpy(read_image(record.source)).permute(2, 0, 1) / 255
    boxes = torch.tensor(record.boxes)
    if torch.rand([]) < 0.5:
        image = image.flip(2)
        boxes[:, [0, 2]] = record.width - boxes[:, [2, 0]]
    return image, {"boxes": boxes, "labels": torch.tensor(record.labels)}


def train(model: torch.nn.Module, records: list[Record], seconds: float) -> None:
    loader = torch.utils.data.DataLoader(records, BATCH_SIZE, shuffle=True, collate_fn=list)
    trained = [value for value in model.parameters() if value.requires_grad]
    optimiser = torch.optim.SGD(trained, lr=0.005, momentum=0.9, weight_decay=0.0005)
    warm_up_steps = min(1000, len(loader) - 1)
    end = time.process_time() + seconds
    for epoch in count():
        for step, batch in enumerate(loader):
            warm = 0.001 + 0.999 * min(1, step / warm_up_steps) if epoch == 0 else 1
            optimiser.param_groups[0]["lr"] = 0.005 * warm * 0.1 ** (epoch // 3)
            images, targets = zip(*map(sample, batch), strict=True)
            optimiser.zero_grad()
            sum(model(images, targets).values()).backward()
            optimiser.step()
            if time.process_time() >= end:
                print(f"{epoch * len(loader) + step + 1} steps")
                return


if __name__ == "__main__":
    checkpoint, data, folder, text = sys.argv[1:]
    keywords = json.loads(text)
    torch.set_num_threads(1)
    torch.manual_seed(keywords["seed"])
    dataset = load_dataset(data)
    model = zoo.load_model(checkpoint, label_names=dataset.labels.names, allow_untrained=True).train()
    train(model, dataset.splits["train"], keywords["time"])
    zoo.save_model(model.eval(), Path(folder, "best.safetensors"))
