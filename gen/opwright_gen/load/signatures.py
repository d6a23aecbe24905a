"""The grammar of each key's value: arguments, outputs, kernels, pairs and calls."""

from __future__ import annotations

from collections.abc import Callable

from opwright_gen import limits
from opwright_gen.constants import UnsupportedValueError, check_fraction_is_kept, evaluate
from opwright_gen.diagnostics import LocatedError, Report, Text, suggest, text_at
from opwright_gen.load.scanner import BOOLS, Scanner
from opwright_gen.model import (
    LAYOUTS,
    Constant,
    Expression,
    ForwardLine,
    Invocation,
    KernelName,
    Kind,
    Output,
    Pairs,
    Parameter,
)

_INTEGERS = ("int64_t", "long", "size_t", "uint32_t", "uint64_t")
TYPES = {
    **{kind.value: kind for kind in Kind},
    **dict.fromkeys(_INTEGERS, Kind.INT64),
    **{f"{name}[]": Kind.INTS for name in (*_INTEGERS, "int32_t")},
    "int32_t": Kind.INT,
    "double": Kind.FLOAT,
    "double[]": Kind.FLOATS,
    "IntArray": Kind.INTS,
    "DataLayout": Kind.STRING,
}


def arguments(text: Text, report: Report) -> tuple[Parameter, ...]:
    scanner = Scanner(text)
    return scanner.finish(_arguments(scanner, report))


def _arguments(scanner: Scanner, report: Report) -> tuple[Parameter, ...]:
    scanner.expect("(")
    args = scanner.separated(lambda: _parameter(scanner, report), ")")
    if len(args) > limits.PARAMETERS:
        message = f"there are more arguments than the limit of {limits.PARAMETERS}"
        raise LocatedError(args[limits.PARAMETERS].name.at, message)
    return args


def _parameter(scanner: Scanner, report: Report) -> Parameter:
    word = scanner.word("a type, such as Tensor or float", qualified=True)
    base = spelling = str(word)
    if base in ("Scalar", "IntArray") and scanner.accept("("):
        spelling += f"({scanner.word('a type')})"
        scanner.expect(")")
    if scanner.accept("["):
        scanner.expect("]")
        base += "[]"
        spelling += "[]"
    name = scanner.word(f"a name after '{spelling}'")
    default = scanner.expression() if scanner.accept("=") else None
    if base not in TYPES:
        report.error(word.at, f"unknown type '{base}'{suggest(base, TYPES)}")
        return Parameter(name, Kind.TENSOR if base[0] in "Tt" else Kind.SCALAR, spelling)
    parameter = Parameter(name, TYPES[base], spelling)
    if default is None:
        return parameter
    try:
        if parameter.is_tensor:
            raise LocatedError(default.at, "a tensor has no default; list it under 'optional'")
        value = evaluate(default, parameter.kind)
        for division in default.divisions() if parameter.takes_fractions else ():
            check_fraction_is_kept(division)
        return Parameter(name, parameter.kind, spelling, value)
    except UnsupportedValueError as error:
        report.warn(error.at, f"{error.message}, so '{name}' has no default")
    except LocatedError as error:
        report.error(error.at, error.message)
    return parameter


def outputs(text: Text) -> tuple[Output, ...]:
    return _outputs(Scanner(text))


def numbered(found: tuple[Output, ...]) -> tuple[Output, ...]:
    """The first output with no name is `out`. Any later one is `out_N`, N being its position."""
    first = next((index for index, each in enumerate(found) if each.is_numbered), None)
    return tuple(
        each._replace(is_numbered=False)
        if index == first or not each.is_numbered
        else each._replace(name=text_at(f"out_{index}", each.name.at))
        for index, each in enumerate(found)
    )


def _outputs(scanner: Scanner) -> tuple[Output, ...]:
    if not scanner.next:
        scanner.fail("an output, such as Tensor(out)")
    found = scanner.separated(lambda: _output(scanner), "")
    if len(found) > limits.PARAMETERS:
        message = f"there are more outputs than the limit of {limits.PARAMETERS}"
        raise LocatedError(found[limits.PARAMETERS].name.at, message)
    return found


def _output(scanner: Scanner) -> Output:
    word = scanner.word("an output, such as Tensor(out)")
    if word != "Tensor":
        hint = suggest(word, ["Tensor"])
        raise LocatedError(word.at, f"an output is a Tensor or a Tensor[], not '{word}'{hint}")
    is_list = scanner.accept("[")
    if is_list:
        scanner.expect("]")
    if is_named := scanner.accept("("):
        name = scanner.word("the output's name")
        if scanner.accept("@"):
            scanner.word("a tensor class")
        scanner.expect(")")
    else:
        name = text_at("out", word.at)
    size = None
    if scanner.next == "{" and not is_list:
        raise LocatedError(scanner.at, "only a Tensor[] has a size")
    if scanner.accept("{"):
        size = scanner.expression()
        scanner.expect("}")
    return Output(name, is_list, size, not is_named)


def forward_line(text: Text, report: Report) -> ForwardLine:
    scanner = Scanner(text)
    name = scanner.word("the forward op's name")
    if not scanner.next:
        return ForwardLine(name)
    args = _arguments(scanner, report)
    scanner.expect("->")
    return ForwardLine(name, args, numbered(_outputs(scanner)))


def _is_plain_name(text: Text) -> bool:
    """Most values are one word, which needs no scanner."""
    return text.isidentifier() and text.isascii() and len(text) <= limits.NAME_CHARACTERS


def name(text: Text, qualified: bool = False) -> Text:
    if _is_plain_name(text):
        return text
    scanner = Scanner(text)
    return scanner.finish(scanner.word("a name", qualified))


def names(text: Text) -> tuple[Text, ...]:
    if _is_plain_name(text):
        return (text,)
    scanner = Scanner(text)
    return scanner.separated(lambda: scanner.word("a name"), "")


def pairs(text: Text) -> Pairs:
    scanner = Scanner(text)
    found = []
    while scanner.next:
        bracketed = scanner.accept("(")
        first = scanner.word("a pair, such as (x -> out)")
        scanner.expect("->")
        found.append((first, scanner.word("an output's name")))
        if bracketed:
            scanner.expect(")")
        scanner.accept(",")
    return tuple(found)


def kernel_names(text: Text) -> tuple[KernelName, ...]:
    if _is_plain_name(text):
        return (KernelName(text),)
    scanner = Scanner(text)

    def layout() -> str:
        word = scanner.word("a layout")
        if word not in LAYOUTS:
            raise LocatedError(word.at, f"unknown layout '{word}'{suggest(word, LAYOUTS)}")
        return word

    found: list[KernelName] = []
    while scanner.next or not found:
        kernel = KernelName(scanner.word("a kernel's name"))
        if scanner.accept("{"):
            inputs = scanner.separated(layout, "->")
            kernel = KernelName(kernel.name, inputs, scanner.separated(layout, "}"))
        found.append(kernel)
        scanner.accept(",")
    return tuple(found)


def invocation(text: Text) -> Invocation:
    def refuse(value: Expression) -> None:
        raise LocatedError(value.at, "a call takes its arguments by position; give only the value")

    return _call(text, refuse)


def rule(text: Text, report: Report) -> Invocation:
    return _call(
        text, lambda value: report.warn(value.at, "a call takes no default; it is ignored")
    )


def _call(text: Text, on_default: Callable[[Expression], None]) -> Invocation:
    scanner = Scanner(text)

    def argument() -> Expression:
        value = scanner.expression()
        if scanner.accept("="):
            on_default(value)
            scanner.expression()
        return value

    function = scanner.word("a function's name")
    scanner.expect("(")
    return scanner.finish(Invocation(function, scanner.separated(argument, ")")))


def _name_or_constant(expression: Expression) -> Text | Constant:
    is_name = expression.operator == "name" and "::" not in str(expression.value)
    return expression.names()[0] if is_name else evaluate(expression)


def params(text: Text) -> tuple[Text | Constant, ...]:
    if _is_plain_name(text) and text not in BOOLS:
        return (text,)
    scanner = Scanner(text)
    if not scanner.next:
        raise LocatedError(text.at, """YAML drops these quotes; write a string as '"text"'""")
    closer = "]" if scanner.accept("[") else ""
    return scanner.finish(
        scanner.separated(lambda: _name_or_constant(scanner.expression()), closer)
    )


def candidates(text: Text) -> tuple[Text | Constant, ...]:
    """The choices in `x`, `x, y` or `dtype > x`."""
    if _is_plain_name(text) and text not in BOOLS:
        return (text,)

    def flatten(expression: Expression) -> list[Text | Constant]:
        # There are no complex dtypes, so `complex(x)` can only mean x's.
        if expression.operator == ">" or (expression.value == "complex" and expression.operands):
            return [each for operand in expression.operands for each in flatten(operand)]
        return [_name_or_constant(expression)]

    scanner = Scanner(text)
    return tuple(
        each for item in scanner.separated(scanner.expression, "") for each in flatten(item)
    )
