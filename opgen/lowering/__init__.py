"""From formulas to loop nests, BLAS calls and the temporaries between them."""
