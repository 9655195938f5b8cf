"""The commands; the only code that prints or exits."""

import gc

# Imports make many objects and no garbage, so to collect among them is lost time.
gc.set_threshold(100_000)
