"""The rules that a commit of an agent's work must pass before it is published."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from outrider.core import limits
from outrider.core.diff.parse import Section, split_by_file
from outrider.core.errors import Unpublishable
from outrider.core.redaction import Redactor
from outrider.core.wording import count, one_line
from outrider.host.git.command import NO_USER_SETTINGS, Git, readable
from outrider.pipeline.codeowners import PathPattern
from outrider.pipeline.sanitize.outbound import spellings
from outrider.pipeline.sanitize.private_tickets import PrivateMaterial
from outrider.pipeline.settings import PipelineSettings

# What runs by itself, decides who reviews, or instructs the next agent.
PROTECTED = (
    "/.github", "CODEOWNERS", "/.gitlab-ci.yml", "/.circleci", "/.buildkite", "Jenkinsfile", "/.devcontainer",
    ".cursor", ".cursorrules", ".cursorignore", ".outrider", ".claude", ".codex", ".agents", ".mcp.json",
    "AGENTS.md", "CLAUDE.md", ".vscode/tasks.json", ".husky", ".githooks", ".pre-commit-config.yaml",
    ".gitmodules", ".envrc", ".env",
)  # fmt: skip

_DELETED_MODE = "000000"
_SUBMODULE_MODE = "160000"
_LFS_POINTER = r"(?m)^oid sha256:[0-9a-f]{64}\nsize \d+$|\Aoid sha256:[0-9a-f]{64}\Z"


class _ChangedFile(NamedTuple):
    """A file as the commit leaves it."""

    mode: str
    blob: str
    path: str


def check_commit(
    directory: str,
    commit: str,
    secrets: Iterable[str],
    settings: PipelineSettings,
    private: PrivateMaterial | None = None,
) -> list[str]:
    """Give the paths that this commit of ours changes, or raise `Unpublishable` with every reason.

    The limits on size come first, so that nothing too large is read.
    """
    variables = NO_USER_SETTINGS | {"GIT_NO_REPLACE_OBJECTS": "1"}
    git = Git(directory, variables=variables, settings=("core.quotePath=false",))
    files = _changed_files(git, commit)
    paths = [file.path for file in files]
    if len(paths) > settings.max_files:
        raise _refusal([f"it changes {count(len(paths), 'file')}, and max_files is {settings.max_files:,}"])

    protected = _matching(paths, (*PROTECTED, *settings.protected)) - _matching(paths, settings.unprotected)
    reasons = [f"{path!r} is protected" for path in sorted(protected)]
    reasons += [f"{file.path!r} is a submodule" for file in files if file.mode == _SUBMODULE_MODE]
    if _total_bytes(git, files) > limits.PUBLISHED_BLOB_BYTES:
        raise _refusal([*reasons, f"its files hold over {limits.PUBLISHED_BLOB_BYTES:,} bytes"])
    patch = _diff(git, commit, "-p", "--text", "-U0", "--output-indicator-new=>")
    if len(patch) > settings.max_patch_bytes:
        too_long = f"its patch has {len(patch):,} bytes, and max_patch_bytes is {settings.max_patch_bytes:,}"
        raise _refusal([*reasons, too_long])

    our_secrets = spellings(secrets)
    redactor = Redactor(our_secrets)
    fixtures = _matching(paths, settings.fixtures)
    for path, added in _added_text(patch):
        if path in fixtures:  # It may hold what only looks like a secret.
            has_secret = any(secret in added for secret in our_secrets)
        else:
            has_secret = redactor.text(added) != added
        if has_secret:
            reasons.append(f"{path!r} holds what looks like a secret")
        if re.search(_LFS_POINTER, added):
            reasons.append(f"{path!r} is kept in Git LFS, to which Outrider uploads nothing")
        if private and private.ticket.occur_in(added):
            reasons.append(f"{path!r} quotes the private ticket")
        if private and private.spec.occur_in(added):
            reasons.append(f"{path!r} quotes the private ticket's spec")
    for file in files:
        if private and file.blob in private.screenshots:
            reasons.append(f"{file.path!r} is a screenshot from the private ticket")
    names = "\n".join(paths)
    if redactor.text(names) != names:
        reasons.append("a file's name holds what looks like a secret")
    if reasons:
        raise _refusal([redactor.text(reason) for reason in reasons])
    return paths


def _diff(git: Git, commit: str, *options: str) -> bytes:
    every_file = ("-r", "--root", "--no-commit-id", "--ignore-submodules=none")
    return git.run("diff-tree", *every_file, *options, commit, "--")


def _changed_files(git: Git, commit: str) -> list[_ChangedFile]:
    # An entry reads `:OLD_MODE NEW_MODE OLD_BLOB NEW_BLOB STATUS`, and then has the path.
    entries = re.findall(rb":\d+ (\d+) \w+ (\w+) \w+\0([^\0]+)\0", _diff(git, commit, "--raw", "-z"))
    return [_ChangedFile(mode.decode(), blob.decode(), readable(path)) for mode, blob, path in entries]


def _total_bytes(git: Git, files: list[_ChangedFile]) -> int:
    blobs = "".join(f"{file.blob}\n" for file in files if file.mode not in (_DELETED_MODE, _SUBMODULE_MODE))
    sizes = git.run("cat-file", "--batch-check=%(objectsize)", stdin=blobs.encode()).split()
    return sum(map(int, sizes))


def _matching(paths: list[str], patterns: Iterable[str]) -> set[str]:
    """The paths that match one of the patterns, in any letter case."""
    compiled = [PathPattern(pattern.casefold()) for pattern in patterns]
    return {path for path in paths if any(pattern.matches(path.casefold()) for pattern in compiled)}


def _added_text(patch: bytes) -> Iterator[tuple[str, str]]:
    """Each file's path and added lines. In this patch those start with `>`, as no line of a header does."""
    for section in split_by_file(patch):
        first_line, _, _ = section.partition(b"\n")
        added = b"\n".join(re.findall(rb"(?m)^>(.*)", section))
        # Without its NULs, UTF-16 reads as ASCII.
        yield Section(readable(first_line)).path, added.replace(b"\0", b"").decode(errors="replace")


def _refusal(reasons: list[str]) -> Unpublishable:
    return Unpublishable(
        f"The work was not published: {one_line('; '.join(dict.fromkeys(reasons)), 2000)}.",
        "Change the work, or the rules in pipeline.toml.",
    )
