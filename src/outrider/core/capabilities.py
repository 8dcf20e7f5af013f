"""What each runtime can do. Code outside `runtimes/` asks this, and never which runtime it has.

Clients and hooks cannot load a runtime, so the declarations stand here, in a module that is quick to import.
"""

from enum import Enum


class Feature(Enum):
    """Something that a user can ask of a run. Each value completes the sentence "This runtime cannot ..."."""

    URL = "start from a repository's address"
    PLAN = "enforce plan mode"
    SUPERVISED = "hold calls for a person, as supervised mode needs"
    TOOL_LIST = "enforce a tool list"
    IMAGES = "take images"
    BRANCH = "start from another branch"
    POOL = "use a team pool"
    PULL_REQUEST = "open a pull request"


class Capabilities:
    """The declaration of one runtime. These defaults describe a conversation that no runtime of ours runs."""

    name = ""
    description = ""
    features: frozenset[Feature] = frozenset()

    works_here = False  # The agent's tools run on this machine, in the user's files.
    works_on_vm = False  # They run on another machine, and the change comes back as a branch.
    uses_worker = False  # They run in a worker, which serves many runs and reads only the project's hooks.
    is_cloud_agent = False  # Cursor's API holds the conversation, so others can continue it.
    can_steer = False  # A live run takes a further message.
    runs_other_agents = False  # It can start the agents of the [acp] settings in place of Cursor.
    runs_pipelines = False
    saves_chat_after_run = False  # The agent's process stays for a moment after its run, to save its chat.

    supervises_by_hook = False  # A supervised call waits in a hook.
    asks_permission = False  # The agent asks the daemon before a call, and a supervised call waits there.
    has_mcp_hook = False  # An MCP call is known to reach `beforeMCPExecution`, which names the server.


class Cli(Capabilities):
    name = "cli"
    description = "Cursor's CLI, here"
    features = frozenset({Feature.PLAN, Feature.SUPERVISED, Feature.TOOL_LIST})
    works_here = True
    runs_pipelines = True
    supervises_by_hook = True
    has_mcp_hook = True


class Local(Capabilities):
    name = "local"
    description = "a cloud agent, with tools here"
    features = frozenset({Feature.PLAN, Feature.IMAGES, Feature.PULL_REQUEST})
    works_here = True
    uses_worker = True
    is_cloud_agent = True
    can_steer = True


class Cloud(Capabilities):
    name = "cloud"
    description = "on Cursor's machines"
    features = frozenset(Feature) - {Feature.SUPERVISED, Feature.TOOL_LIST}
    works_on_vm = True
    is_cloud_agent = True
    can_steer = True
    runs_pipelines = True


class Acp(Capabilities):
    name = "acp"
    description = "an ACP agent, here"
    features = frozenset({Feature.PLAN, Feature.SUPERVISED, Feature.TOOL_LIST, Feature.IMAGES})
    works_here = True
    runs_other_agents = True
    saves_chat_after_run = True
    asks_permission = True
    has_mcp_hook = True


RUNTIMES = {runtime.name: runtime for runtime in (Cli(), Local(), Cloud(), Acp())}
RUNTIME_NAMES = tuple(RUNTIMES)
DEFAULT_RUNTIME = Cli.name

_NO_RUNTIME = Capabilities()


def capabilities_of(runtime: str | None) -> Capabilities:
    """Look up a runtime by its name. No name, or that of the editor, has no capabilities."""
    return RUNTIMES.get(runtime or "", _NO_RUNTIME)
