"""A loss that keeps the trunk general: its last two stages must predict a frozen DINOv2's patch features."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from zoo.errors import ZooError

WEIGHT, HIDDEN = 3.0, 512


class Teacher(nn.Module):
    def __init__(self, source: str, channels: int) -> None:
        """`source` is a name on the Hugging Face Hub or a folder. `channels` are those of the two stages together."""
        super().__init__()
        try:
            from transformers import Dinov2Model

            self.net = Dinov2Model.from_pretrained(source, use_safetensors=True).float().requires_grad_(False)
        except ImportError:
            raise ZooError("The teacher needs `pip install transformers`.") from None
        self.head = nn.Sequential(
            nn.Conv2d(channels, HIDDEN, 1), nn.GELU(), nn.Conv2d(HIDDEN, self.net.config.hidden_size, 1)
        )

    def forward(self, images: Tensor, fine: Tensor, coarse: Tensor) -> Tensor:
        """The images are normalised, and resized here so that a patch is a cell of `fine`."""
        with torch.no_grad():
            images = F.interpolate(images, fine.size(3) * self.net.config.patch_size, mode="bilinear")
            wanted = self.net.eval()(images).last_hidden_state[:, 1:].float()
            wanted = wanted - wanted.mean((0, 1))  # what all patches share teaches nothing
        found = self.head(torch.cat([fine, F.interpolate(coarse, scale_factor=2.0)], 1)).flatten(2).mT
        return WEIGHT * (1 - F.cosine_similarity(found.float(), wanted, dim=2).mean())
