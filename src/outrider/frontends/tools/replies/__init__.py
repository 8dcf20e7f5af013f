"""Formats the tools' replies: `layouts` puts `sections` together, which are built with the helpers in `text`."""
