"""torch.hub's variants find the person, in an environment that has only hubconf's dependencies."""

from pathlib import Path

import torch
import torchvision

ROOT = Path(__file__).parents[2]
NAME = "maskkeypointrcnn_resnet18_fpn_lite"

image = torchvision.io.decode_image(str(ROOT / "zoo/validation/photos/astronaut.jpg"))
with torch.no_grad():
    eager = torch.hub.load(str(ROOT), NAME, source="local")([image])[0]
    scripted = torch.hub.load(str(ROOT), NAME, source="local", variant="torchscript")(image.permute(1, 2, 0)[None])
assert eager["scores"][0] > 0.9
torch.testing.assert_close(scripted[0][0, : len(eager["boxes"])], eager["boxes"], atol=0.05, rtol=0)
print(f"Both variants agree in torch {torch.__version__}.")
