# Copied from opgen. Do not edit.
# mypy: ignore-errors
"""The code that every generated package carries. It needs NumPy and Numba only."""
