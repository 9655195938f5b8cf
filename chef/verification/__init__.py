"""Jobs that run a model to judge it, or to judge a runtime."""
