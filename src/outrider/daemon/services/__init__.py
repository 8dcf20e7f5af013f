"""Work that the daemon does in the background, between and beside runs."""
