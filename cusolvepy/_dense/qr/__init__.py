"""Dense least squares: the QR itself, and what mends the items that it does not clear."""
