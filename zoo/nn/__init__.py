"""The detectors. Inference is written once, on padded batches; modules keep torchvision's state-dict keys."""
