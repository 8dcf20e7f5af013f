"""A workspace's own Python environments and imports."""
