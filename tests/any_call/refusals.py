"""Tells the errors that the docs promise from those that show a fault in opwright."""

import contextlib
import re

MISTAKES = (TypeError, ValueError, IndexError, NotImplementedError, MemoryError)
# A broken invariant is a RuntimeError too, so only these messages are accepted.
RUNTIME_ERRORS = re.compile(
    "|".join(
        [
            # A derivative that does not exist.
            r"no gradient for \w+, as it has no backward entry",
            r"no gradient for \w+, as \w+ does not give one",
            r"a gradient reached the output \w+, which \w+ does not take",
            # A write in place that autograd cannot follow.
            r"requires a gradient, so it can only be changed in place under no_grad",
            r"is a view, and autograd cannot record a write through it",
            r"is a view whose base was changed in place by a recorded op",
            r"was saved for backward and has since been modified in place",
            r"was reshaped or transposed in place under no_grad",
            r"been reshaped, transposed or converted in place",
            r"needs new memory for its new dtype or shape",
        ]
    )
)
# Some exceptions of the C++ library arrive as ValueError or IndexError.
FROM_THE_LIBRARY = re.compile(r"std::|vector::|basic_string|::at\b")


def is_promised(error):
    if isinstance(error, MISTAKES):
        return not FROM_THE_LIBRARY.search(str(error))
    return isinstance(error, RuntimeError) and bool(RUNTIME_ERRORS.search(str(error)))


@contextlib.contextmanager
def allowed():
    """Swallows a promised error, and lets any other through."""
    try:
        yield
    except Exception as error:
        if not is_promised(error):
            raise
