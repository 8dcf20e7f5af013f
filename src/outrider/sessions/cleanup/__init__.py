"""Removing sessions, and freeing the disk space that nothing needs: the commands `rm` and `gc`."""
