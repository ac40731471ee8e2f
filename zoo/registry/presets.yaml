# `batch` and `size` are `dynamic`, `fixed` (the user's value, or else a default) or a value.
# A file of your own holds one such entry's keys, and may add paste_masks, tunable, precision and opset.
dynamic: {batch: dynamic, size: dynamic}
dynamic-size: {batch: fixed, size: dynamic}
dynamic-batch: {batch: dynamic, size: fixed}
static: {batch: fixed, size: fixed}
