"""The names of the files in a training run's folder."""

STATE = "resume.state"
BEST = "best.safetensors"
EXPORT = "best.onnx"
METRICS = "metrics.json"
CURVES = "curves.png"
SAMPLES = "predictions"
RECIPE = "recipe.yaml"
AUGMENTED = "augmented.jpg"
REPORT = "report.html"
TENSORBOARD = "tensorboard"
# The files that a run rewrites as it goes, and all of its files. The state is first, so a half-moved run cannot resume.
REWRITTEN = (STATE, BEST, METRICS, CURVES, TENSORBOARD)
RUN_FILES = (*REWRITTEN, EXPORT, SAMPLES, RECIPE, AUGMENTED, REPORT)
