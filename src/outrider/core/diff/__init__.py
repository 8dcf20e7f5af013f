"""Unified diffs: making them and reading them. No I/O."""
