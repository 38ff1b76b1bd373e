# Copied from opgen. Do not edit.
# mypy: ignore-errors
"""What an operator is and what a call of it must do, as data that no back end is needed for."""
