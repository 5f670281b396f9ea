Cholesky = cho_factor = cho_solve = cholesky = NotImplemented
