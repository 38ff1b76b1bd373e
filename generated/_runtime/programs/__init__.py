# Copied from opgen. Do not edit.
# mypy: ignore-errors
"""Programs of operators, without a framework: gradients, static programs and LoD tensors."""
