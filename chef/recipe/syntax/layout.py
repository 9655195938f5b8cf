"""What the printers share: line breaking."""

from collections.abc import Sequence

WIDTH = 100


def wrapped(words: Sequence[str], indent: str, separator: str) -> list[str]:
    """Lines that hold equally many words, so that changing one value changes one line."""
    if len(words) < 2:
        return [indent + word for word in words]
    count = max(1, (WIDTH - len(indent)) // (max(map(len, words)) + len(separator)))
    return [indent + separator.join(words[i : i + count]) for i in range(0, len(words), count)]
