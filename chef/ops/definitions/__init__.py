"""The operators, a family to a module. Each module has a RULES dictionary."""
