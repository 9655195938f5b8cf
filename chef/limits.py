"""How much a recipe may ask for. Input past a limit is refused before any work is done."""

MAX_BYTES = 4 << 30
"""Made by all fillers together; the user can raise it."""

MAX_TEXT_BYTES = 1 << 30
MAX_DEPTH = 64
MAX_ALIAS_GROWTH = 1_000_000
MAX_BUFFER_INDEX = 1_000_000
