"""The operating-system sandbox in which agents, checks and set-up run. docs/sandbox.md says what it holds."""
