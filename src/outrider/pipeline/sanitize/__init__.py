"""Checks on what goes into a prompt, and on what is published."""
