"""Running a model with NumPy, and the inputs to run it on."""
