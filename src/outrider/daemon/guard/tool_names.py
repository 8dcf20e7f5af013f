"""The names of tools in a run's events that the guard treats in a special way."""

# Each of these must have met a hook, in a run that has hooks.
CHANGING_TOOLS = ("shell", "edit", "write", "delete", "apply_agent_diff")
# Outrider runs these for the user. They are no calls of the agent's.
USER_COMMANDS = ("check", "set_up")
