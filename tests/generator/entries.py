"""The smallest entries, for tests to change one key of. A key set to None is left out."""


def _entry(keys):
    lines = []
    for key, value in keys.items():
        if isinstance(value, dict):
            lines += [f"{key} :", *(f"  {name} : {text}" for name, text in value.items())]
        elif value is not None:
            lines.append(f"{key} : {value}")
    return "- " + "\n  ".join(lines) + "\n"


def _by_kernel(name):
    return {"infer_meta": {"func": "Meta"}, "kernel": {"func": name}}


def op(name="f", /, **keys):
    return _entry({"op": name, "args": "(Tensor x)", "output": "Tensor", **_by_kernel("f"), **keys})


def gradient(name="f_grad", /, **keys):
    signature = {"forward": "f", "args": "(Tensor x, Tensor out_grad)", "output": "Tensor(x_grad)"}
    return _entry({"backward_op": name, **signature, **_by_kernel("f_grad"), **keys})


NO_KERNEL = {"infer_meta": None, "kernel": None}


def formula(text, name="f", /, **keys):
    return op(name, **{**NO_KERNEL, "formula": text, **keys})


def invoking(call, name="f", /, **keys):
    return op(name, **NO_KERNEL, invoke=call, **keys)
