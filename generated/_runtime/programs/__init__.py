"""Programs of operators, without a framework: gradients, static programs and LoD tensors."""
