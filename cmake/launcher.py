"""Runs a compiler or a linker. It explains a failure, and records what an object was made from.

opwright_add_library runs it as `launcher.py GENERATED_FOLDER RECORDS COMMAND...`. It starts for
every step of a build, so it imports next to nothing until one has failed.
"""

import os
import sys
import time


def run(command: list[str]) -> tuple[int, bytes]:
    reader, writer = os.pipe()
    to_pipe = [(os.POSIX_SPAWN_DUP2, writer, 2)]
    process = os.posix_spawnp(command[0], command, os.environ, file_actions=to_pipe)
    os.close(writer)
    with open(reader, "rb") as pipe:
        messages = pipe.read()
    return os.waitstatus_to_exitcode(os.waitpid(process, 0)[1]), messages


def prerequisites(depfile: str) -> list[str]:
    """The files that the compiler read. It lists them as a rule for Make."""
    with open(depfile, "rb") as file:
        rule = os.fsdecode(file.read()).replace("\\\n", " ").partition("\n")[0]
    names = rule.replace("\\ ", "\0").partition(": ")[2].split()
    return [name.replace("\0", " ").replace("\\#", "#").replace("$$", "$") for name in names]


def main(generated: str, records: str, *command: str) -> int:
    started = time.time_ns()
    status, messages = run(list(command))
    sys.stderr.buffer.write(messages)
    if status:
        from explain_failure import explanations

        for each in explanations(generated, messages.decode(errors="replace")):
            sys.stderr.buffer.write(f"\n{each}".encode())
    elif "-MF" in command:
        from watch_inputs import record

        output, depfile = (command[command.index(flag) + 1] for flag in ("-o", "-MF"))
        record(records, output, prerequisites(depfile), started)
    return status if status >= 0 else 128 - status


if __name__ == "__main__":
    sys.path.insert(0, os.path.dirname(__file__))
    sys.dont_write_bytecode = True
    sys.exit(main(*sys.argv[1:]))
