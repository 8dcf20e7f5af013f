"""What the setting `sandbox_allow` lets a sandbox reach: the user's, and a repository's once it is trusted."""

import os
from collections.abc import Iterator

from msgspec import structs

from outrider.core.errors import SettingsError
from outrider.core.wording import command
from outrider.host import trust
from outrider.host.paths import Home
from outrider.host.sandbox.policy import READ, WRITE
from outrider.host.sandbox.toolchains import Places
from outrider.host.settings import PROJECT_FILE, SandboxAllow, project_settings, user_settings


def allowed(home: Home, repo: str) -> SandboxAllow:
    users = user_settings(home).sandbox_allow
    if not trust.trusts_sandbox_allow(home, repo):
        return users
    repositorys = structs.asdict(project_settings(repo).sandbox_allow)
    return SandboxAllow(**{kind: [*getattr(users, kind), *more] for kind, more in repositorys.items()})


def untrusted_note(home: Home, repo: str) -> str | None:
    if trust.trusts_sandbox_allow(home, repo):
        return None
    return (
        f"The sandbox ignores `sandbox_allow` in {os.path.join(repo, PROJECT_FILE)}."
        f" Read it, then confirm with: {command('trust', repo)}"
    )


def paths(allow: SandboxAllow, places: Places, repo: str) -> Iterator[tuple[str, str]]:
    """Each allowed path, with its access. To connect to a socket, it is enough to see it."""
    for written, access in ((allow.read, READ), (allow.sockets, READ), (allow.write, WRITE)):
        for text in written:
            if path := _expanded(text, places, repo):
                yield path, access


def _expanded(text: str, places: Places, repo: str) -> str | None:
    """A path may begin with `~` or a variable, or be relative to the repository. None if the variable is unset."""
    if not text.strip():
        raise SettingsError("A path in `sandbox_allow` is empty.", "Remove it.")
    first, slash, rest = text.partition("/")
    if first == "~":
        first = places.home
    elif first.startswith("$"):
        first = places.named(first.strip("${}"))
        if not first:
            return None
    return os.path.normpath(os.path.join(repo, first + slash + rest))
