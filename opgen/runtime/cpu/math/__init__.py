"""The scalar functions, written once for any number of lanes."""
