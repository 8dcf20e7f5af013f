"""The operating-system sandbox in which agents, checks and set-up run. docs/sandbox.md says what it holds.

    level = levels.decide(home, repo, env, asked).level
    policy = build.policy_for(home, level, workspace, env, folder=private, repo=repo)
    with start.Sandboxed(policy, argv, env, cwd=workspace) as sandboxed:
        ...
    blocked = explain.likely_cause(policy, output, env)

Nothing is imported here, since a keeper loads `start` and `policy` before it starts its agent.
"""
