"""Other people's runtimes, and what counts as agreeing with them."""
