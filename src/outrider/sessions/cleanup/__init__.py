"""`rm` and `gc`."""
