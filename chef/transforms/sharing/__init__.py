"""The steps that take out of a model what it has learned."""
