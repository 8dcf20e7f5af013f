"""Cursor as this machine reaches it: its CLI, its REST API, the key and the models."""
