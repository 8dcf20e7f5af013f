"""The user's checks of a run, and the rounds in which the agent fixes what failed."""
