"""Setting up the agents that delegate to us, and checking that they still are."""
