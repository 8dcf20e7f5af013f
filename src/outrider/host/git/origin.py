"""Works out where a cloud agent finds a checkout's code, and which local work it will not get."""

import re
import shlex
from functools import partial
from typing import NamedTuple

from outrider.core import repository_urls
from outrider.core.errors import RepositoryError
from outrider.core.next_steps import (
    USE_THE_CLI,
    advice,
)
from outrider.core.repository_urls import FORGES, RepositoryAddress
from outrider.host.git import ssh_aliases
from outrider.host.git.command import Git, readable

_REMOTE_TIMEOUT_S = 10
_NAMES_SHOWN = 3
_TRACKING = "refs/remotes/origin/"


class CloudSource(NamedTuple):
    """The repository and branch that a cloud agent clones."""

    url: str
    ref: str
    warnings: list[str]  # Each is a sentence about local work that the agent will not get.


def address_in(text: str, folder: str) -> RepositoryAddress | None:
    """Parse the repository that `text` names. An SSH alias is read as git would read it in `folder`."""
    return repository_urls.parse(text, partial(ssh_aliases.real_host, folder))


def origin_address(top: str) -> RepositoryAddress | None:
    """Return the repository that the checkout's origin names, as written or as `url.*.insteadOf` rewrites it."""
    git = Git(top)
    written = (git.ask("config", "--get-all", "remote.origin.url") or "").split("\n")[0]
    address = address_in(written, top)
    if not written or (address and address.is_public_forge):
        return address
    rewritten = git.ask("ls-remote", "--get-url", "origin") or written
    rewritten_address = None if rewritten == written else address_in(rewritten, top)
    if rewritten_address and (
        address is None or not address.is_reachable or rewritten_address.is_public_forge
    ):
        return rewritten_address
    return address


def require_reachable(address: RepositoryAddress) -> RepositoryAddress:
    if not address.is_reachable:
        raise RepositoryError(
            f"Cursor could not find the host {address.host}, and it is no SSH alias for another.",
            cure=f"Give `Host {address.host}` a HostName in ~/.ssh/config, or write the host's full name.",
        )
    return address


def cloud_source_of(top: str) -> CloudSource:
    """Return what a cloud agent gets of the checkout at `top`. Raises RepositoryError if it cannot get it."""
    git = Git(top)
    status = git.run("status", "--porcelain", "-z", "--no-renames", "--untracked-files=normal")
    url = origin_url(top)
    branch, tip = _pushed_branch_and_tip(git, top)
    return CloudSource(url, branch, _unpushed_warnings(git, branch, tip) + _uncommitted_warnings(status))


def pushed_branch(top: str, branch: str | None = None) -> str:
    """Return `branch`, by default the current one. Raises RepositoryError unless the origin has it."""
    name, _ = _pushed_branch_and_tip(Git(top), top, branch)
    return name


def origin_url(top: str) -> str:
    """Return the address by which Cursor knows the checkout's repository."""
    if address := origin_address(top):
        return require_reachable(address).url
    if not Git(top).ask("config", "remote.origin.url"):
        raise RepositoryError(
            f"{top} has no remote named origin, and Cursor knows a repository by that.",
            cure=advice(f"Push it to {FORGES} as origin, or ", USE_THE_CLI, "."),
        )
    # The address is left out, since a credential can sit in any part of it.
    raise RepositoryError(
        f"The origin of {top} is not a repository on {FORGES}.",
        cure=advice("Point origin at one (`git remote -v` shows it), or ", USE_THE_CLI, "."),
    )


def _pushed_branch_and_tip(git: Git, top: str, branch: str | None = None) -> tuple[str, str]:
    """Return the branch, by default the current one, and its tip at the origin."""
    if branch is None:
        head = git.ask("rev-parse", "--quiet", "--verify", "HEAD")
        if head is None:
            raise RepositoryError(f"{top} has no commit yet.", cure="Commit your work and push it.")
        ref = git.ask("symbolic-ref", "--quiet", "HEAD")
        if not ref:
            return _branch_at(git, head), head
        branch = ref.removeprefix("refs/heads/")
    return branch, _pushed_tip(git, branch)


def _pushed_tip(git: Git, branch: str) -> str:
    if tip := git.ask("show-ref", "--verify", "--hash", _TRACKING + branch):
        return tip
    heads = _remote_heads(git, f"refs/heads/{branch}")
    if heads and branch in heads:
        return heads[branch]
    caveat = ", as far as this checkout knows (origin could not be asked)" if heads is None else ""
    raise RepositoryError(
        f"The branch {branch} was never pushed to origin{caveat}.",
        cure=f"Run `git push -u origin {shlex.quote(branch)}`.",
    )


def _branch_at(git: Git, commit: str) -> str:
    """Find a pushed branch whose tip is `commit`. The default branch is preferred."""
    # origin/HEAD sorts by the branch that it names, and a plain branch by nothing.
    listed = git.ask(
        "for-each-ref",
        f"--points-at={commit}",
        "--sort=refname",
        "--sort=-symref",
        "--format=%(symref) %(refname)",
        _TRACKING,
    )
    if listed:
        first_line = listed.lstrip(" ").split("\n")[0]
        return first_line.split(" ")[0].removeprefix(_TRACKING)
    for branch, tip in (_remote_heads(git) or {}).items():
        if tip == commit:
            return branch
    raise RepositoryError(
        f"HEAD is detached at {commit[:12]}, which is not the tip of a pushed branch.",
        cure="Switch to a pushed branch, or run `git switch -c NAME` and `git push -u origin NAME`.",
    )


def _remote_heads(git: Git, *patterns: str) -> dict[str, str] | None:
    """Ask the origin for its branches' tips, or return None if it does not answer.

    A single-branch clone tracks no other branch, so its own refs are not enough.
    """
    listed = git.ask("ls-remote", "--heads", "origin", *patterns, timeout_s=_REMOTE_TIMEOUT_S)
    if listed is None:
        return None
    return {ref: tip for tip, ref in re.findall(r"^(\w+)\trefs/heads/(.+)$", listed, re.MULTILINE)}


def _unpushed_warnings(git: Git, branch: str, tip: str) -> list[str]:
    subjects = git.attempt("rev-list", "--oneline", "--no-color", f"{tip}..HEAD", "--")
    if subjects.returncode:  # The origin's tip has not been fetched.
        return [f"The agent starts from origin's {branch}, which has commits that this checkout lacks."]
    return _warn_about("unpushed commit", subjects.stdout.split(b"\n")[:-1])


def _uncommitted_warnings(status: bytes) -> list[str]:
    entries = status.split(b"\0")[:-1]  # Each is two letters, a space and a path.
    changed = [entry[3:] for entry in entries if not entry.startswith(b"??")]
    untracked = [entry[3:] for entry in entries if entry.startswith(b"??")]
    return _warn_about("uncommitted change", changed) + _warn_about("untracked path", untracked)


def _warn_about(noun: str, names: list[bytes]) -> list[str]:
    if not names:
        return []
    shown = ", ".join(map(readable, names[:_NAMES_SHOWN]))
    rest = f" and {len(names) - _NAMES_SHOWN} more" if len(names) > _NAMES_SHOWN else ""
    plural = "s" if len(names) > 1 else ""
    return [f"The agent will not see {len(names)} {noun}{plural}: {shown}{rest}."]
