# Copied from opgen. Do not edit.
# mypy: ignore-errors
"""How a kernel reads, writes and accumulates."""
