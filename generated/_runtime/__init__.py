"""The code that every generated package carries. It needs NumPy and Numba only."""
