# The defaults in zoo/registry/settings and zoo/nn/heads are this model's.
family: faster
backbone: resnet50
