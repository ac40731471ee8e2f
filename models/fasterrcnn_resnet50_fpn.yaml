# The defaults of zoo/catalogue/spec.py are this model's.
family: faster
backbone: resnet50
