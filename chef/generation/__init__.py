"""Valid models, drawn from the operators' definitions."""
