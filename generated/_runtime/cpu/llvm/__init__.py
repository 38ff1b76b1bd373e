# Copied from opgen. Do not edit.
# mypy: ignore-errors
"""Values, branches and loops that emit LLVM instructions."""
