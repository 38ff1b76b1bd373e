"""The back end for NVIDIA GPUs. `include/` has the C++ that its kernels share."""
