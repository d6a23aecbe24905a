"""The `opwright` command."""

from __future__ import annotations

import argparse
import gc
import io
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TextIO

from opwright_gen import show
from opwright_gen.analyse import Library, analyse, standard
from opwright_gen.diagnostics import CommandError, Report, suggest
from opwright_gen.emit import Emitter, layout
from opwright_gen.load import load
from opwright_gen.project import installed_package
from opwright_gen.spelling import library_name_fault, python_name
from opwright_gen.write import write_files

# Formulas are walked by recursion, within limits of their own.
_RECURSION_LIMIT = 12_000


def _library_name(text: str) -> str:
    if fault := library_name_fault(text):
        raise argparse.ArgumentTypeError(fault)
    return text


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="opwright", description="Differentiable ops from YAML.")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def reader(name: str, about: str) -> argparse.ArgumentParser:
        command = commands.add_parser(name, help=about, description=about)
        if name == "show":
            command.add_argument("op", metavar="OP")
        command.add_argument("paths", metavar="FILE_OR_DIR", nargs="*" if name == "show" else "+")
        command.add_argument("--strict", action="store_true", help="make warnings errors")
        command.add_argument(
            "--name",
            type=_library_name,
            default="myops",
            help="the library's Python module and C++ namespace (default: %(default)s)",
        )
        return command

    reader("check", "Report the mistakes in op YAML.").set_defaults(run=_check)
    generate = reader("generate", "Write the C++, bindings and stubs for op YAML.")
    generate.add_argument("--out", required=True, type=Path, metavar="DIR")
    generate.add_argument("--cuda", action="store_true", help="write CUDA kernels too")
    # For opwright_add_library alone.
    generate.add_argument("--list-only", action="store_true", help=argparse.SUPPRESS)
    generate.add_argument("--built-against", default="unknown:unknown", help=argparse.SUPPRESS)
    generate.set_defaults(run=_generate)
    about = "Show an op's signature, what backward saves, and the C++ to implement."
    reader("show", about).set_defaults(run=_show)
    about = "Write a project with two ops and their tests, in the new folder NAME."
    new = commands.add_parser("new", help=about, description=about)
    new.add_argument("folder", metavar="NAME", type=Path)
    new.add_argument(
        "--opwright",
        metavar="REQUIREMENT",
        help="where the project gets opwright (default: a wheel of the installed one)",
    )
    new.set_defaults(run=_new)
    about = "Write a project's wheel, and the opwright wheel that it needs."
    wheel = commands.add_parser("wheel", help=about, description=about)
    wheel.add_argument("project", metavar="PROJECT", type=Path, nargs="?", default=Path())
    wheel.add_argument("--out", required=True, type=Path, metavar="DIR")
    wheel.add_argument(
        "--opwright",
        metavar="REQUIREMENT",
        help="how the project's wheel asks for opwright, if you host it (default: it does not)",
    )
    wheel.set_defaults(run=_wheel)
    about = "Print the folder of opwright's CMake package, for -Dopwright_DIR=."
    commands.add_parser("cmake-dir", help=about, description=about).set_defaults(run=_cmake_dir)
    return parser


def _read(options: argparse.Namespace) -> tuple[Emitter, Report]:
    report = Report()
    emitter = Emitter(analyse(options.name, load(options.paths, report), report), report)
    if options.strict:
        report.make_strict()
    return emitter, report


def _print_findings(report: Report, file: TextIO | None = None) -> None:
    for finding in report.in_order():
        print(finding, file=file)


def _plural(count: int, word: str) -> str:
    return f"{count} {word}{'s' * (count != 1)}"


def _check(options: argparse.Namespace) -> int:
    emitter, report = _read(options)
    _print_findings(report)
    functions = emitter.library.functions
    if silent := sum(not each.is_eager for each in functions):
        entries = "fused entry gets" if silent == 1 else "fused entries get"
        print(f"note: {silent} {entries} no eager code, for want of support_dygraph_mode")
    gradients = sum(each.is_gradient for each in functions)
    print(
        f"checked {_plural(len(functions) - gradients, 'op')} and {_plural(gradients, 'gradient')}"
    )
    return 1 if report.errors else 0


def _generate(options: argparse.Namespace) -> int:
    emitter, report = _read(options)
    if report.errors or not options.list_only:
        _print_findings(report, sys.stderr)
    if report.errors:
        return 1
    if options.list_only:
        print(";".join(file.path for file in layout.plan(emitter.library, options.cuda)))
        return 0
    version, _, abi = options.built_against.partition(":")
    write_files(options.out, emitter.render({"version": version, "abi": abi}, options.cuda))
    return 0


def _show(options: argparse.Namespace) -> int:
    if not options.paths:
        options.name, options.paths = standard.LIBRARY, standard.folders()
    emitter, report = _read(options)
    if report.errors:
        _print_findings(report, sys.stderr)
        return 1
    library: Library = emitter.library
    by_name = {python_name(v.name): each for each in library.functions for v in each.variants}
    if options.op not in by_name:
        raise CommandError(f"no op is called '{options.op}'{suggest(options.op, by_name)}")
    _print_findings(report, sys.stderr)
    print(show.describe(by_name[options.op], emitter))
    return 0


def _new(options: argparse.Namespace) -> int:
    # Imported here, as it loads much that generating does not need.
    from opwright_gen.project.new import create

    create(options.folder, options.opwright)
    return 0


def _wheel(options: argparse.Namespace) -> int:
    from opwright_gen.project.wheels import write

    write(options.project, options.out, options.opwright)
    return 0


def _cmake_dir(options: argparse.Namespace) -> int:
    print(installed_package() / "cmake")
    return 0


def main(arguments: Sequence[str] | None = None) -> int:
    options = _parser().parse_args(arguments)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    sys.setrecursionlimit(max(sys.getrecursionlimit(), _RECURSION_LIMIT))
    # Nearly all that a run makes lives until its end, so collecting only costs time.
    collects = gc.isenabled()
    gc.disable()
    try:
        status: int = options.run(options)
        sys.stdout.flush()
        return status
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except (CommandError, OSError) as error:
        print(f"opwright: error: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    finally:
        if arguments is None:
            # The process ends next, and would spend a tenth of its time collecting on the way.
            gc.freeze()
        if collects:
            gc.enable()
