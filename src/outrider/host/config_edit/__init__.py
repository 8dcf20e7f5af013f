"""Editing other programs' configuration files, leaving the rest of each as it was."""
