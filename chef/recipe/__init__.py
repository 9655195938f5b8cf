"""Recipe text to `Model` and back."""
