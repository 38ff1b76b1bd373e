# Copied from opgen. Do not edit.
# mypy: ignore-errors
"""From a call's arguments to its results. It knows a back end only as `spec/backend.py` says."""
