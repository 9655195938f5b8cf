"""The two spellings: text to plain trees, and trees to text."""
