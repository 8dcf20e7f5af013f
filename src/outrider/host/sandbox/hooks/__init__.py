"""Lets the guard's hook work inside a sandbox, where it can see neither the policy nor the daemon.

1. `prepare.add_hook_socket` completes a sandbox's policy. Inside, the hook's command then only relays.
2. `server.HookServer` answers on that socket, outside, for as long as the sandbox lasts.
3. The guard judges each call as `view.SandboxView` describes the sandbox, whatever the caller says of itself.
"""
