# Copied from opgen. Do not edit.
# mypy: ignore-errors
"""Turn a schedule into jobs for native code. No decision is made here."""
