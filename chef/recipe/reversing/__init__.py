"""A `Model` to a recipe."""
