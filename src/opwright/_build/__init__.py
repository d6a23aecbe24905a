"""Compiling on a user's machine: `opwright.load`, and the cache."""
