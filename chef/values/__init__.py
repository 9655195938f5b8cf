"""Arrays as text, as files and as seeded draws, and how two of them differ."""
