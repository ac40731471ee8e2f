def convert_opset(p,o): pass
