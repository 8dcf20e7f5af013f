"""A trace: the stored state of one piece of work, from its request to its end."""
