"""Records what a built library takes for granted, and gives opwright a new ABI tag if that breaks.

Run it after a build, when tests/test_abi.py asks for it. The record has a line for each fact: a
layout or a constant from the headers, a function that they declare, or one that generated Python
calls. A new line breaks no library, so the tag changes only when a line has changed or gone.
"""

from __future__ import annotations

import ast
import hashlib
import re
import subprocess
import sysconfig
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import nanobind
from elftools.elf.elffile import ELFFile

ROOT = Path(__file__).parents[1]
INCLUDE = ROOT / "src" / "include"
RECORD = ROOT / "tests" / "abi.txt"
TAG_HEADER = INCLUDE / "opwright" / "detail" / "abi.h"

_TAG = re.compile(r'(?<=kAbi\[\] = ")\w+')
_RECORDS = ("DW_TAG_class_type", "DW_TAG_structure_type", "DW_TAG_union_type")
_MARKS = {"pointer": "*", "reference": "&", "rvalue_reference": "&&"}


def _value(entry: Any, name: str, default: Any = None) -> Any:
    found = entry.attributes.get(f"DW_AT_{name}")
    value = default if found is None else found.value
    return value.decode() if isinstance(value, bytes) else value


def _type_of(entry: Any) -> str:
    """Without aliases, which may come and go."""
    if "DW_AT_type" not in entry.attributes:
        return "void"
    kind = entry.get_DIE_from_attribute("DW_AT_type")
    tag = kind.tag.removeprefix("DW_TAG_").removesuffix("_type")
    if tag in ("typedef", "const", "volatile", *_MARKS):
        return _type_of(kind) + _MARKS.get(tag, "")
    if tag == "array":
        bounds = (_value(each, "upper_bound", -1) + 1 for each in kind.iter_children())
        return _type_of(kind) + "".join(f"[{each}]" for each in bounds)
    if tag == "subroutine":
        return _signature(kind)
    return _value(kind, "name") or (f"{{{_layout(kind)}}}" if kind.tag in _RECORDS else tag)


def _signature(function: Any) -> str:
    given = (each for each in function.iter_children() if each.tag == "DW_TAG_formal_parameter")
    return f"{_type_of(function)}({', '.join(map(_type_of, given))})"


def _layout(record: Any) -> str:
    parts = [f"{_value(record, 'byte_size')} bytes"]
    parts += [f"aligned to {each}" for each in [_value(record, "alignment")] if each]
    for each in record.iter_children():
        name = _value(each, "name", "")
        if each.tag in ("DW_TAG_member", "DW_TAG_inheritance"):
            at = _value(each, "data_member_location", f"bit {_value(each, 'data_bit_offset', 0)}")
            parts.append(f"{at}: {_type_of(each)} {name}".strip())
        elif (slot := _value(each, "vtable_elem_location")) is not None:
            parts.append(f"slot {slot[-1]}: {name} {_signature(each)}")
        elif name.startswith("~") and not _value(each, "artificial"):
            # It decides how the type is passed.
            parts.append("a destructor")
    return "; ".join(parts)


def _facts_in(scope: Any, prefix: str) -> Iterator[str]:
    for each in scope.iter_children():
        name = f"{prefix}{_value(each, 'name', '')}"
        if each.tag == "DW_TAG_namespace":
            yield from _facts_in(each, f"{name}::")
        elif each.tag in _RECORDS and name != prefix and not _value(each, "declaration"):
            yield f"type {name}: {_layout(each)}"
            yield from _facts_in(each, f"{name}::")
        elif each.tag == "DW_TAG_enumeration_type":
            for member in each.iter_children():
                yield f"constant {name}::{_value(member, 'name')} = {_value(member, 'const_value')}"
        elif each.tag == "DW_TAG_variable" and type(_value(each, "const_value")) is int:
            yield f"constant {name} = {_value(each, 'const_value')}"


def layouts(include: Path) -> set[str]:
    """As GCC's debug information gives them."""
    headers = sorted(path.relative_to(include) for path in include.rglob("*.h"))
    folders = (include, nanobind.include_dir(), sysconfig.get_path("include"))
    command = ["g++", "-std=c++17", "-w", "-shared", "-fPIC", *(f"-I{each}" for each in folders)]
    command += ["-gdwarf-5", "-fno-eliminate-unused-debug-types", "-femit-class-debug-always"]
    command += ["-fno-eliminate-unused-debug-symbols", "-xc++", "-"]
    with tempfile.NamedTemporaryFile() as built:
        source = "".join(f'#include "{each}"\n' for each in headers)
        subprocess.run([*command, "-o", built.name], input=source, text=True, check=True)
        with open(built.name, "rb") as file:
            top = next(ELFFile(file).get_dwarf_info().iter_CUs()).get_top_DIE()
            ours = [each for each in top.iter_children() if _value(each, "name") == "opwright"]
            found = {fact for each in ours for fact in _facts_in(each, "")}
    # These are compiled into each library, and never cross to the runtime.
    return {fact for fact in found if not fact.startswith("constant math::")}


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:12]


def functions(runtime: Path) -> set[str]:
    """Those of the runtime's exports that the headers name."""
    code = "".join(re.sub("//.*", "", each.read_text()) for each in INCLUDE.rglob("*.h"))
    words = set(re.findall(r"\w+", code))
    command = ["nm", "--dynamic", "--demangle", "--defined-only", runtime]
    listed = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    found = re.findall(r"^\w+ T opwright::(([\w:~]+).*)$", listed, re.MULTILINE)
    standard = ("ops::", "api::", "kernels::", "infer_meta::", "composite::", "detail::nodes::")
    # A library may call any eager op, and the other layers have the same parameters.
    eager = {f"op {_digest(text)} {name}" for text, name in found if name.startswith("ops::")}
    variables = {f"variable {each}" for each in re.findall(r"^extern ([^(\n]*);", code, re.M)}
    named = {
        text: name.rpartition("::")[2]
        for text, name in found
        if words.issuperset(re.findall(r"\w+", name)) and not name.startswith(standard)
    }
    # A symbol does not say what its function returns.
    declared = re.findall(
        r"^ *(?!return|throw|else|explicit)(\w[\w:<>,*& ]*) (\w+)\([^{};]*;", code, re.M
    )
    results = {f"result {kind} {name}" for kind, name in declared if name in named.values()}
    return results | eager | variables | {f"function {text}" for text in named}


def python_calls() -> set[str]:
    """A library's `_formulas.py` calls the methods of a frame. Its other modules import names."""
    templates = (ROOT / "gen" / "opwright_gen" / "emit" / "templates").glob("*.py.j2")
    imports = re.findall(r"from opwright.*", "".join(each.read_text() for each in templates))
    tree = ast.parse((ROOT / "src" / "opwright" / "_interop" / "frame.py").read_text())
    return set(imports) | {
        f"method {owner.name}.{each.name}({', '.join(arg.arg for arg in each.args.args[1:])})"
        for owner in tree.body
        if isinstance(owner, ast.ClassDef)
        for each in owner.body
        if isinstance(each, ast.FunctionDef) and not each.name.startswith("_")
    }


def facts() -> set[str]:
    import opwright

    runtime = Path(opwright.__file__).with_name("ops") / "libopwright.so"
    return layouts(INCLUDE) | functions(runtime) | python_calls()


def tag_in_header() -> str:
    return str(_TAG.findall(TAG_HEADER.read_text())[0])


def recorded() -> tuple[str, set[str]]:
    tag, *lines = RECORD.read_text().splitlines()
    return tag, set(lines)


def main() -> None:
    (tag, before), now = recorded(), facts()
    text = "\n".join(sorted(now))
    if broken := before - now:
        tag = _digest(f"{tag}\n{text}")
        print("These no longer hold, so libraries must be rebuilt:", *sorted(broken), sep="\n  ")
    RECORD.write_text(f"{tag}\n{text}\n")
    if tag != tag_in_header():
        TAG_HEADER.write_text(_TAG.sub(tag, TAG_HEADER.read_text()))
    print(f"The ABI tag is {tag}.")


if __name__ == "__main__":
    main()
