"""The operators, a family to a module. Each module lists its DEFINITIONS."""
