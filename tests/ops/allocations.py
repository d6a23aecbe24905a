"""What a call allocates."""

import ctypes
import sys

import pytest

import opwright

needs_plain_memory = pytest.mark.skipif(
    sys.platform != "linux" or hasattr(ctypes.CDLL(None), "__asan_init"),
    reason="reads /proc, and AddressSanitizer holds memory back and limits allocations",
)


def bytes_allocated(call):
    """The bytes of every tensor that the call's ops made, temporaries included."""
    with opwright.profile() as profile:
        call()
    assert profile.events
    return sum(event.bytes for event in profile.events)
