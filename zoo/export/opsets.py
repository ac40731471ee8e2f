def convert_opset(p, o):
    return p
