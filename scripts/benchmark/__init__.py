"""The stock library against PyTorch, torch.compile, JAX and NumPy."""
