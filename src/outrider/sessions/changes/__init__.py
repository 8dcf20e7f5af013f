"""What a session changed: its diffs, and undoing or applying them."""
