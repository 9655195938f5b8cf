"""Making one model from another."""
