"""A parsed recipe to a `Model`."""
