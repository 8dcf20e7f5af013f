"""What an agent's work must pass before plain code publishes it."""

import re
from collections.abc import Iterable, Iterator

from outrider.core import limits
from outrider.core.diff.parse import Section, split_by_file
from outrider.core.errors import Unpublishable
from outrider.core.redaction import Redactor
from outrider.core.wording import count, one_line
from outrider.host.git import NO_USER_SETTINGS, Git, readable
from outrider.pipeline.codeowners import Pattern
from outrider.pipeline.sanitize.outbound import spellings
from outrider.pipeline.sanitize.private_tickets import Private
from outrider.pipeline.settings import Settings

# What runs by itself, decides who reviews, or instructs the next agent.
PROTECTED = (
    "/.github", "CODEOWNERS", "/.gitlab-ci.yml", "/.circleci", "/.buildkite", "Jenkinsfile", "/.devcontainer",
    ".cursor", ".cursorrules", ".cursorignore", ".outrider", ".claude", ".codex", ".agents", ".mcp.json",
    "AGENTS.md", "CLAUDE.md", ".vscode/tasks.json", ".husky", ".githooks", ".pre-commit-config.yaml",
    ".gitmodules", ".envrc", ".env",
)  # fmt: skip


def check_commit(
    directory: str, commit: str, secrets: Iterable[str], settings: Settings, private: Private | None = None
) -> list[str]:
    """The paths that this commit of ours changes, or `Unpublishable` with every reason."""
    variables = NO_USER_SETTINGS | {"GIT_NO_REPLACE_OBJECTS": "1"}
    git = Git(directory, variables=variables, settings=("core.quotePath=false",))

    def diff(*options: str) -> bytes:
        whole = ("-r", "--root", "--no-commit-id", "--ignore-submodules=none")
        return git.run("diff-tree", *whole, *options, commit, "--")

    entries = re.findall(rb":\d+ (\d+) \w+ (\w+) \w+\0([^\0]+)\0", diff("--raw", "-z"))
    paths = [readable(path) for _, _, path in entries]
    if len(paths) > settings.max_files:
        raise _refusal([f"it changes {count(len(paths), 'file')}, and max_files is {settings.max_files:,}"])
    protected = _among(paths, (*PROTECTED, *settings.protected)) - _among(paths, settings.unprotected)
    reasons = [f"{path!r} is protected" for path in sorted(protected)]
    reasons += [f"{readable(path)!r} is a submodule" for mode, _, path in entries if mode == b"160000"]
    blobs = b"".join(blob + b"\n" for mode, blob, _ in entries if mode not in (b"000000", b"160000"))
    sizes = git.run("cat-file", "--batch-check=%(objectsize)", stdin=blobs).split()
    if sum(map(int, sizes)) > limits.PUBLISHED_BLOB_BYTES:
        raise _refusal([*reasons, f"its files hold over {limits.PUBLISHED_BLOB_BYTES:,} bytes"])
    patch = diff("-p", "--text", "-U0", "--output-indicator-new=>")
    if len(patch) > (most := settings.max_patch_bytes):
        raise _refusal([*reasons, f"its patch has {len(patch):,} bytes, and max_patch_bytes is {most:,}"])

    known = spellings(secrets)
    redactor, fixtures = Redactor(known), _among(paths, settings.fixtures)
    for path, added in _added(patch):
        if any(each in added for each in known) if path in fixtures else redactor.text(added) != added:
            reasons.append(f"{path!r} holds what looks like a secret")
        if re.search(r"(?m)^oid sha256:[0-9a-f]{64}\nsize \d+$|\Aoid sha256:[0-9a-f]{64}\Z", added):
            reasons.append(f"{path!r} is kept in Git LFS, to which Outrider uploads nothing")
        if private and private.ticket.occur_in(added):
            reasons.append(f"{path!r} quotes the private ticket")
        if private and private.spec.occur_in(added):
            reasons.append(f"{path!r} quotes the private ticket's spec")
    for _, blob, name in entries:
        if private and blob.decode() in private.screenshots:
            reasons.append(f"{readable(name)!r} is a screenshot from the private ticket")
    if redactor.text(names := "\n".join(paths)) != names:
        reasons.append("a file's name holds what looks like a secret")
    if reasons:
        raise _refusal(list(map(redactor.text, reasons)))
    return paths


def _among(paths: list[str], patterns: Iterable[str]) -> set[str]:
    """In any letter case."""
    wanted = [Pattern(each.casefold()) for each in patterns]
    return {path for path in paths if any(each.matches(path.casefold()) for each in wanted)}


def _added(patch: bytes) -> Iterator[tuple[str, str]]:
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
