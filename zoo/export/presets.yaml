# `batch` and `size` are `dynamic`, `fixed` (the user's value, or else a default) or a value.
# A file of your own holds one such entry's keys. docs/export.md lists them all.
dynamic: {batch: dynamic, size: dynamic}
dynamic-size: {batch: fixed, size: dynamic}
dynamic-batch: {batch: dynamic, size: fixed}
static: {batch: fixed, size: fixed}
torchvision: {interface: torchvision}
mmdeploy: {interface: mmdeploy}
