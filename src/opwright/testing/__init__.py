"""Checks for op authors."""

from opwright.testing._check import check_op

__all__ = ["check_op"]
