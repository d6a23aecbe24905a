"""Refuses a library that was built for other layouts than this opwright's.

Every generated package calls `require` before it loads its extension, so the name and the
arguments of that function never change.
"""

from opwright import _version


def require(library: str, version: str, abi: str) -> None:
    if abi != _version.ABI:
        raise ImportError(
            f"{library} was built against opwright {version} (ABI {abi}), but opwright "
            f"{_version.VERSION} (ABI {_version.ABI}) is installed. Rebuild it against this one: "
            "in its folder, run `pip install --force-reinstall --no-build-isolation --no-deps .`. "
            "Or, if it came with an opwright wheel, install that with `--force-reinstall`.",
            name=library,
        )
