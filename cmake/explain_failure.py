"""Says what to write when a compiler or a linker misses a function that the YAML names."""

import os
import re
from pathlib import Path


def explanations(folder: str, messages: str) -> list[str]:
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
