"""The text of the tools' replies."""
