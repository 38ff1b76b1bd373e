"""What the CPU target does to loop nests, and their printer for Numba."""
