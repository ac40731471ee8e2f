# The defaults of zoo/registry/settings.py are this model's.
family: faster
backbone: resnet50
