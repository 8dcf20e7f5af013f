"""Serves the agent tools over the Model Context Protocol."""
