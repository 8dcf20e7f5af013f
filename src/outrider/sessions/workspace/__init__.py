"""A session's own worktree, and the commands that set it up and tear it down."""
