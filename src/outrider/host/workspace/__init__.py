"""A workspace: a second checkout of a project, with its own dependencies, environment and ports."""
