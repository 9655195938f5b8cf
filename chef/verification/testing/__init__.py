"""`test`: many cases on one runtime."""
