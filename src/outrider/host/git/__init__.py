"""Running git, and what is built on it: scans, merges, worktrees and remotes."""
