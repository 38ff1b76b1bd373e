# Copied from opgen. Do not edit.
# mypy: ignore-errors
"""The scalar functions, written once for any number of lanes."""
