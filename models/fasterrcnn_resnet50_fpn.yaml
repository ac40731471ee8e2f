# The defaults of zoo/registry/spec.py are this model's.
family: faster
backbone: resnet50
