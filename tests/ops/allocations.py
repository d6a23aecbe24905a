"""What a call allocates."""

import opwright


def bytes_allocated(call):
    """The bytes of every tensor that the call's ops made, temporaries included."""
    with opwright.profile() as profile:
        call()
    assert profile.events
    return sum(event.bytes for event in profile.events)
