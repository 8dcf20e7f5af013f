"""Snapshots of a work tree, and the changes between them. Start reading at `session_snapshots.py`."""
