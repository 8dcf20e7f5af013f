"""`outrider pair` and its subcommands."""
