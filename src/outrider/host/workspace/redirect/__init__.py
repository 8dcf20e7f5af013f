"""Making paths that lead into the user's checkout lead into the workspace instead."""
