"""What Cursor's own agent gets from the guard: two MCP servers and two skills. None of it approves anything."""
