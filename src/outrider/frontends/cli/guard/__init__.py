"""`outrider guard` and its subcommands."""
