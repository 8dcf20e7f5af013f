"""Writing a change into a work tree: planned first, then written whole or not at all."""
