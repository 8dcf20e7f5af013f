"""Keeping secrets and private files out of what an agent sees and what is stored."""
