"""What a fit needs beyond its solution: inverses' entries, determinants, triangles and null spaces."""
