"""The console's views. Each module has the `routes` of one part of the page."""
