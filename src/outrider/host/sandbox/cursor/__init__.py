"""What Cursor's agent needs inside a sandbox: its settings, its MCP servers and its sign-in."""
