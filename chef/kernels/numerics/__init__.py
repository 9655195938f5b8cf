"""Arithmetic on single values: fixed point, elementary functions, tables and clamps."""
