"""One run, from its acceptance to its end."""
