"""The SQLite file that holds sessions, runs and events."""
