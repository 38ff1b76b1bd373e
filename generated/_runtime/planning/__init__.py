# Copied from opgen. Do not edit.
# mypy: ignore-errors
"""From one call's shapes and strides to a program: buffers, tasks and matrix products."""
