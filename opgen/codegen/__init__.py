"""From operators to the text of the generated package."""
