"""Model files to `Model` and back."""
