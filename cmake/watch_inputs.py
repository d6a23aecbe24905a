"""Notices inputs that were replaced by older files, which Make and Ninja take for unchanged.

    watch_inputs.py RECORDS record OUTPUT LIST   notes the state of the files that LIST names
    watch_inputs.py RECORDS check COMMAND...     removes the outputs whose inputs have changed,
                                                 and runs COMMAND if one was the generator's

It starts every build, so it imports next to nothing.
"""

import marshal
import os
import sys
import time
import zlib


def state(path: str) -> tuple[int, ...]:
    """No program can set the first two back, as `mv`, `cp -p` and `tar` do the date."""
    try:
        status = os.stat(path)
    except OSError:
        return ()
    return status.st_ctime_ns, status.st_ino, status.st_mtime_ns, status.st_size


def record(records: str, output: str, inputs: list[str], read_since: int) -> None:
    """An input that has changed after `read_since` gets a state that no file will match."""
    output = os.path.join(os.getcwd(), output)
    states = {path: state(path) for path in (os.path.join(os.getcwd(), each) for each in inputs)}
    settled = {path: each if each < (read_since,) else None for path, each in states.items()}
    path = os.path.join(records, f"{os.path.basename(output)}.{zlib.crc32(os.fsencode(output))}")
    os.makedirs(records, exist_ok=True)
    with open(f"{path}.new", "wb") as file:
        marshal.dump((output, settled), file)
    os.replace(f"{path}.new", path)


def remove_outdated(records: str) -> list[str]:
    removed = []
    states: dict[str, tuple[int, ...]] = {}
    for entry in os.scandir(records):
        if entry.name.endswith(".new"):
            continue
        with open(entry, "rb") as file:
            output, inputs = marshal.loads(file.read())
        states.update({path: state(path) for path in inputs.keys() - states.keys()})
        if not inputs.items() <= states.items():
            if os.path.exists(output):
                os.remove(output)
            os.remove(entry)
            removed.append(output)
    return removed


def main(records: str, action: str, *arguments: str) -> None:
    if action == "record":
        output, listing = arguments
        with open(listing, "rb") as file:
            inputs = [os.fsdecode(line) for line in file.read().splitlines()]
        record(records, output, inputs, time.time_ns())
    elif any(output.endswith(".stamp") for output in remove_outdated(records)):
        os.execv(arguments[0], arguments)


if __name__ == "__main__":
    main(*sys.argv[1:])
