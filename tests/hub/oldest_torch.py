"""torch.hub's variants find the person, in an environment that has only hubconf's dependencies."""

from pathlib import Path

import torch
import torchvision

ROOT = Path(__file__).parents[2]

image = torchvision.io.decode_image(str(ROOT / "zoo/validation/photos/astronaut.jpg"))
for name in ("maskkeypointrcnn_resnet18_fpn_lite", "orientedrcnn_resnet18_fpn_lite", "maskrcnn_mobilenet_v4_fpn_nano"):
    with torch.no_grad():
        eager = torch.hub.load(str(ROOT), name, source="local")([image])[0]
        scripted = torch.hub.load(str(ROOT), name, source="local", variant="torchscript")(image.permute(1, 2, 0)[None])
    assert eager["scores"][0] > 0.8
    torch.testing.assert_close(scripted[0][0, : len(eager["boxes"])], eager["boxes"], atol=0.05, rtol=0)
print(f"Both variants agree in torch {torch.__version__}.")
