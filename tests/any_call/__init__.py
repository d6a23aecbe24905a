"""Random calls of op functions, for test_any_call.py."""
