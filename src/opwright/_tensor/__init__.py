"""Tensor's members that are written in Python, and autograd's."""
