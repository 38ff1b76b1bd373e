"""The vocabulary of kernels: values that fill SIMD lanes, and their Numba bindings."""
