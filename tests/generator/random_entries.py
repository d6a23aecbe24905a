"""Random valid entries, each with the meaning that it was written from."""

from typing import NamedTuple

# A type's default as YAML spells it, and its value.
DEFAULTS = {
    "int": [("-1", -1), ("(2 << 12) - 1", 8191), ("true", 1), ("0x10", 16), ("010", 8)],
    "int64_t": [("10000L", 10000), ("INT64_MAX", 2**63 - 1), ("-7 / 2", -3)],
    "bool": [("true", True), ("false", False)],
    "float": [("1.0f/8", 0.125), (".5f", 0.5), ("2.", 2.0), ("1.0e-8f", 1e-8), ("0", 0.0)],
    "double": [("1e-5", 1e-5)],
    "str": [('""', ""), ('"NCHW"', "NCHW"), ('"a, (b)"', "a, (b)"), (r'"\"\n"', '"\n')],
    "int[]": [("{}", ()), ("{8}", (8,)), ("{0,0, -1}", (0, 0, -1))],
    "int64_t[]": [("{}", ())],
    "IntArray": [("{0}", (0,)), ("3", (3,))],
    "bool[]": [("{true, false}", (True, False))],
    "float[]": [("{1.0, 2}", (1.0, 2.0))],
    "str[]": [('{"a", "b"}', ("a", "b"))],
    "Scalar": [("0.9f", 0.9), ("false", False), ("-1", -1), ('"1e-5"', 1e-5)],
    "Scalar(double)": [("1e-8", 1e-8)],
    "Scalar[]": [("{1, 2.5}", (1, 2.5))],
    "DataType": [("DataType::FLOAT16", "float16"), ("DataType::UNDEFINED", None)],
    "Place": [("{}", None), ("CPUPlace()", "cpu")],
    "DataLayout": [("DataLayout::kNHWC", "NHWC")],
}
_NAMES = "x y n no on X UPLO axis lambda new call op std input size Tensor None errno T ctx"
NAMES = _NAMES.split()


class Argument(NamedTuple):
    type: str
    name: str
    default: tuple = ()


class Op(NamedTuple):
    name: str
    args: list
    outputs: list
    optional: list
    intermediate: list
    text: str


def _joined(random, items):
    """With loose spaces, and sometimes folded over lines."""
    commas = [", ", ",", " , ", ",\n      "]
    return "".join(random.choice(commas) * bool(i) + item for i, item in enumerate(items))


def _signature(random, args):
    spelt = [
        f"{a.type} {a.name}" + (random.choice(["=", " = "]) + a.default[0] if a.default else "")
        for a in args
    ]
    return f"({_joined(random, spelt)})"


def _entry(random, first, keys):
    lines = [f"{key}{random.choice([' : ', ': ', ' :  '])}{value}" for key, value in keys if value]
    random.shuffle(lines)
    return f"- {first}\n" + "".join(f"  {line}\n" for line in lines)


def random_op(random, name):
    """An op and its gradient."""
    names = random.sample(NAMES, 10)
    kinds = ["Tensor", "Tensor", "Tensor[]"]
    inputs = [Argument(random.choice(kinds), names.pop()) for _ in range(random.randint(1, 3))]
    attributes = []
    for _ in range(random.randint(0, 4)):
        kind = random.choice(list(DEFAULTS))
        default = random.choice(DEFAULTS[kind]) if random.random() < 0.7 else ()
        attributes.append(Argument(kind, names.pop(), default))
    outputs = [Argument(random.choice(kinds), names.pop()) for _ in range(random.randint(1, 3))]
    optional = [each.name for each in inputs + outputs if random.random() < 0.3]
    intermediate = [each.name for each in random.sample(outputs, len(outputs) // 2)]
    sizes = ["2", *(f"{each.name}.size() + 1" for each in inputs if each.type == "Tensor[]")]
    sizes += [f"{each.name} < 0 ? 1:{each.name}" for each in attributes if each.type == "int"]

    def results(items, sized=True):
        size = [f"{{{random.choice(sizes)}}}" * (sized and "[" in each.type) for each in items]
        return _joined(random, [f"{e.type}({e.name}){s}" for e, s in zip(items, size, strict=True)])

    def implementation(name):
        return [("infer_meta", f"\n    func : Meta_{name}"), ("kernel", f"\n     func: {name}")]

    pairs = zip(inputs, outputs, strict=False)
    inplace = [f"({a.name} -> {b.name})" for a, b in pairs if a.type == b.type]
    text = _entry(
        random,
        f"op : {name}",
        [
            ("args", _signature(random, inputs + attributes)),
            ("output", results(outputs)),
            ("optional", _joined(random, optional)),
            ("intermediate", _joined(random, intermediate)),
            ("inplace", _joined(random, inplace[: random.randint(0, 2)])),
            ("backward", f"{name}_grad"),
            *implementation(name),
        ],
    )
    incoming = [Argument(each.type, f"{each.name}_grad") for each in outputs]
    taken = (
        inputs + random.sample(outputs, 1) + incoming + random.sample(attributes, len(attributes))
    )
    gradients = [Argument(each.type, f"{each.name}_grad") for each in inputs]
    rule = f"{name}_rule({', '.join(each.name for each in taken + gradients)})"
    line = f"{name} {_signature(random, inputs + attributes)} -> {results(outputs, False)}"
    text += _entry(
        random,
        f"backward_op : {name}_grad",
        [
            ("forward", random.choice([name, line])),
            ("args", _signature(random, taken)),
            ("output", results(gradients, False)),
            ("optional", _joined(random, [each.name for each in taken if each.name in optional])),
            ("no_need_buffer", random.choice(["", inputs[0].name])),
            ("composite", random.choice(["", rule])),
            *implementation(f"{name}_grad"),
        ],
    )
    return Op(name, inputs + attributes, outputs, optional, intermediate, text)
