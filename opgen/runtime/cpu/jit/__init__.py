"""Compile kernels and routines, keep their machine code on disk, and load it."""
