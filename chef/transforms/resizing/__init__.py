"""Give a model's inputs other sizes, and carry the change through its graphs."""
