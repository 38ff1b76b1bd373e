# Copied from opgen. Do not edit.
# mypy: ignore-errors
"""The CPU back end. `backend.py` is the way in, and `machine.py` says what the CPU has."""
