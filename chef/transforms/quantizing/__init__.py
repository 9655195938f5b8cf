"""The parts of quantizing a float model: schemes, calibration, codings and constants."""
