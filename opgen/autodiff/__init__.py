"""Reverse-mode differentiation on the IR."""
