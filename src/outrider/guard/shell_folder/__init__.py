"""Which folder an agent's shell is in. It stays there between calls, and hooks are not told."""
