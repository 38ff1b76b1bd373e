"""Formulas in other forms that have the same values."""
