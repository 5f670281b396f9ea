"""Dense solves, by LU."""
