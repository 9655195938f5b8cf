"""How much a recipe or a run may ask for. Input past a limit is refused before any work is done."""

MAX_BYTES = 4 << 30
"""Made by all fillers together, or held by a run at one time; the user can raise it."""

MAX_ITERATIONS = 1_000_000
"""The work of all loops and calls in one run, in passes through a small graph."""

MAX_TEXT_BYTES = 1 << 30
MAX_DEPTH = 64
MAX_ALIAS_GROWTH = 1_000_000
MAX_BUFFER_INDEX = 1_000_000
