"""Sets up the agents that delegate to Outrider, and checks that they are still set up."""
