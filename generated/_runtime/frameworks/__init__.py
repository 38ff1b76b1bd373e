# Copied from opgen. Do not edit.
# mypy: ignore-errors
"""The bindings to PyTorch, JAX and Dask. Each imports its own framework and no other."""
