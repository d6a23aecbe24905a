"""Runs a compiler or a linker. If a function that the YAML names is missing, says what to write.

opwright_add_library runs it as `explain_failure.py GENERATED_FOLDER COMMAND...`. It starts for
every step of a build, so it imports next to nothing until one has failed.
"""

import os
import sys


def run(command: list[str]) -> tuple[int, bytes]:
    reader, writer = os.pipe()
    to_pipe = [(os.POSIX_SPAWN_DUP2, writer, 2)]
    process = os.posix_spawnp(command[0], command, os.environ, file_actions=to_pipe)
    os.close(writer)
    with open(reader, "rb") as pipe:
        messages = pipe.read()
    return os.waitstatus_to_exitcode(os.waitpid(process, 0)[1]), messages


def explanations(folder: str, messages: str) -> list[str]:
    import re
    from pathlib import Path

    library = os.path.basename(folder)
    complaint = re.compile(
        "undefined (reference|symbol|function template)|no definition available|referenced from"
        "|ambiguating new declaration|should have been declared|match any (template )?declaration"
    )
    lines = "\n".join(filter(complaint.search, messages.splitlines()))
    found = []
    for header in sorted(Path(folder, "op").glob("*.h")):
        # The macros that instantiate kernels lie between the declarations.
        text = re.sub(r"^#(.*\\\n)*.*\n", "", header.read_text("utf-8"), flags=re.MULTILINE)
        blocks = re.findall(r"^namespace (\S+) \{\n((?:(?!namespace).*\n)*?)\}", text, re.MULTILINE)
        for namespace, block in blocks:
            for declaration, name in re.findall(r"([^;(]*?(\w+)\([^;]*;)\n", block):
                # Clang leaves the namespace out.
                if not re.search(rf"(\b{library}::{namespace}::|template '){name}\b", lines):
                    continue
                if namespace == "kernels":
                    declaration += f"\nOPWRIGHT_INSTANTIATE({name});  // after the definition"
                found.append(
                    f"opwright: error: the op '{header.stem}' needs this function, and no source "
                    f"defines it with this signature:\n\n"
                    f'#include "{library}/op/{header.name}"\n'
                    f"namespace {library}::{namespace} {{\n{declaration}\n}}\n"
                )
    return found


if __name__ == "__main__":
    status, messages = run(sys.argv[2:])
    sys.stderr.buffer.write(messages)
    if status:
        for each in explanations(sys.argv[1], messages.decode(errors="replace")):
            sys.stderr.buffer.write(f"\n{each}".encode())
    sys.exit(status if status >= 0 else 128 - status)
