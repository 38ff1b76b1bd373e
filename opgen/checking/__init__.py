"""`opgen check`: test an operator with nothing but its declaration."""
