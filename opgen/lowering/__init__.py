"""From formulas to loop nests, matrix products and the temporaries between them."""
