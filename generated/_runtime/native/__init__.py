# Copied from opgen. Do not edit.
# mypy: ignore-errors
"""Machine code: its cache on disk, its loading, and the threads that run it."""
