"""The forward's values, against a function of NumPy arrays."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any

import numpy as np

from opwright import Tensor
from opwright.testing._comparison import differing, expect_none
from opwright.testing._conditions import fail, stage
from opwright.testing._subject import Subject, Tensors, as_array

_TOLERANCE = {"float64": 1e-7, "float32": 2e-5, "float16": 4e-3, "bfloat16": 3e-2}
_Parameter = inspect.Parameter
_POSITIONAL = (_Parameter.POSITIONAL_ONLY, _Parameter.POSITIONAL_OR_KEYWORD)


class Reference:
    def __init__(self, function: Callable[..., Any], subject: Subject) -> None:
        self.function = function
        self.positional, self.keywords = _matched(function, subject)

    def takes(self, name: str) -> bool:
        return name in self.positional or name in self.keywords.values()

    def __call__(self, subject: Subject, inputs: Tensors) -> dict[str, Any]:
        """What it gives for each output, by name, with lists flattened."""
        values = {name: _for_numpy(each) for name, each in subject.bind(inputs).items()}
        # A tuple is what NumPy takes as axes.
        values |= {n: tuple(v) for n, v in subject.attributes().items() if isinstance(v, list)}
        result = self.function(
            *(values[name] for name in self.positional),
            **{keyword: values[name] for keyword, name in self.keywords.items()},
        )
        outputs = subject.schema.outputs
        has_several = len(outputs) > 1 and isinstance(result, tuple | list)
        is_wrapped = isinstance(result, tuple) and outputs[0].type == "Tensor"
        results = list(result) if has_several or is_wrapped else [result]
        if len(results) > len(outputs) or all(each is None for each in results):
            names = ", ".join(each.name for each in outputs)
            raise TypeError(f"check_op: reference must return {names}, but gave {result!r}")
        expected: dict[str, Any] = {}
        for output, value in zip(outputs, results, strict=False):
            if output.type == "Tensor[]" and value is not None:
                expected |= {f"{output.name}[{i}]": each for i, each in enumerate(value)}
            else:
                expected[output.name] = value
        return {n: np.asarray(_for_numpy(v)) for n, v in expected.items() if v is not None}


def check_values(subject: Subject, inputs: Tensors, expected: dict[str, Any]) -> None:
    with stage("against the reference"):
        found = subject(inputs)
        for name, want in expected.items():
            if name not in found:
                fail(f"output {name} is absent")
            if found[name].shape != want.shape:
                fail(f"output {name} has shape {list(found[name].shape)}, not {list(want.shape)}")
            dtypes = [each.dtype.name for each in (found[name], want, *inputs.values())]
            tolerance = max(_TOLERANCE.get(each, 0) for each in dtypes)
            a, b = as_array(found[name]), want.astype(np.float64)
            different = differing(a, b, tolerance * found[name].dtype.is_floating)
            if want.dtype.kind in "iu" and not found[name].dtype.is_floating:
                # Exact beyond what float64 holds.
                a, b = found[name].numpy(), want
                different = a != b
            expect_none(different, f"output {name}", a, b)
        for name in found.keys() - expected.keys():
            if name.endswith("]") and f"{name.partition('[')[0]}[0]" in expected:
                fail(f"output {name} is one member too many")


def _for_numpy(value: Any) -> Any:
    if isinstance(value, Tensor):
        return np.array(value.detach().to_dense().numpy())
    return [_for_numpy(each) for each in value] if isinstance(value, list) else value


def _matched(function: Callable[..., Any], subject: Subject) -> tuple[list[str], dict[str, str]]:
    """The op's arguments to pass by position, and those to pass under each keyword."""
    present = [name for name in subject.tensor_names if subject.values[name] is not None]
    attributes = list(subject.attributes())
    if isinstance(function, np.ufunc):
        return [*present, *attributes][: function.nin], {}
    try:
        parameters = list(inspect.signature(function).parameters.values())
    except ValueError:
        return present, {}
    kinds = {each.kind for each in parameters}
    positional = [each for each in parameters if each.kind in _POSITIONAL]
    named = {each.name for each in parameters if each.kind in (*_POSITIONAL, each.KEYWORD_ONLY)}
    named &= subject.arguments.keys()
    # In `lambda y, z` for an op of x and y, the name y is a coincidence.
    if any(each.name not in named for each in positional[: len(present)]):
        named -= {*present} & {each.name for each in positional}
    # An absent tensor is passed as None, unless the count shows that the function leaves it out.
    has_room = len(positional) in (len(subject.arguments), len(subject.tensor_names))
    tensors = subject.tensor_names if has_room or _Parameter.VAR_POSITIONAL in kinds else present
    left = [name for name in (*tensors, *attributes) if name not in named]

    by_position: list[str] = []
    by_keyword = {
        e.name: e.name for e in parameters if e.kind == e.KEYWORD_ONLY and e.name in named
    }
    has_gap = False
    for each in positional:
        if each.name in named:
            name = each.name
        elif left and _stands_for(each, left[0], subject):
            name = left.pop(0)
        else:
            has_gap = True
            continue
        if has_gap:
            by_keyword[each.name] = name
        else:
            by_position.append(name)
    if _Parameter.VAR_POSITIONAL in kinds and not has_gap:
        takes_keywords = _Parameter.VAR_KEYWORD in kinds
        by_position += [name for name in left if not (takes_keywords and name in attributes)]
    if _Parameter.VAR_KEYWORD in kinds:
        by_keyword |= {name: name for name in left if name not in by_position}
    return by_position, by_keyword


def _stands_for(parameter: _Parameter, name: str, subject: Subject) -> bool:
    """One with another name and a default of its own is the function's own business."""
    if parameter.default is parameter.empty or name in subject.tensor_names:
        return True
    default = subject.arguments[name].default
    return isinstance(parameter.default, int | float | str) and parameter.default == default
