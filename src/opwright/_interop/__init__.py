"""Sharing memory with other libraries, and what the bridges share.

Nothing here imports a framework.
"""
