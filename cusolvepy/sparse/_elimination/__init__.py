"""Cholesky, LDL and LU. Their pivots are bound to a plan, so what they give is checked, and often retried."""
