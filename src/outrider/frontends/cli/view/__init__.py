"""How runs and their results look in a terminal."""
