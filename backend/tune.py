import ast, os


def K(name, default):
    v = os.environ.get("K_" + name)
    return default if v is None else ast.literal_eval(v)
