"""The generator behind the `opwright` command. Only the command is public, not these modules.

It runs one way: load, model, check, analyse, emit, write. It never imports the extension.
"""

__all__: list[str] = []
