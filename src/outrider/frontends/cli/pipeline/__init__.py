"""`outrider pipeline` and its subcommands."""
