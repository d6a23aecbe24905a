"""functools.cached_property without the lock that makes it slow before Python 3.12."""

from __future__ import annotations

from typing import TYPE_CHECKING

__all__ = ["cached_property"]

if TYPE_CHECKING:
    from functools import cached_property
else:

    class cached_property:
        def __init__(self, compute):
            self.compute = compute
            self.name = compute.__name__

        def __get__(self, instance, owner=None):
            value = instance.__dict__[self.name] = self.compute(instance)
            return value
