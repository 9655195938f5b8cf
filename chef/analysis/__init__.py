"""What can be known of a model without running it: its shapes, and whether it is valid."""
