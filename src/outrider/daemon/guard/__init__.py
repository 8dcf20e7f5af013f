"""The guard's part of the daemon: it answers hooks, watches guarded runs and writes the record."""
