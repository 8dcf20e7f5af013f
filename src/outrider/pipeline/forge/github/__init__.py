"""GitHub as a `Forge`. Outside this folder, only `forge/connect.py` imports from it."""
