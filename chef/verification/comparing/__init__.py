"""`compare`: two runs of a model, layer by layer."""
