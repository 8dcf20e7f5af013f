"""The commands of `outrider`, a module for each group of related ones."""
