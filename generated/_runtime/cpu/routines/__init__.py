# Copied from opgen. Do not edit.
# mypy: ignore-errors
"""Native code that is no operator's own: products, copies, the thread pool and the runner."""
