# Copied from opgen. Do not edit.
# mypy: ignore-errors
"""Compile kernels and routines, keep their machine code on disk, and load it."""
