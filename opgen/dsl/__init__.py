"""The declaration language: a function on symbolic values becomes an `Operator`."""
