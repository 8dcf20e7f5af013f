"""The Python API, and the connection to the daemon that it uses."""
