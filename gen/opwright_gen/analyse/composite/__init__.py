"""Composite ops: a few lines of Python's syntax that call other ops."""
