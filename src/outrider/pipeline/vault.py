"""A trace's bare repository. No agent has it, so it alone fetches, commits and pushes.

An agent gets a clone that borrows its objects. The work comes back as a patch, so we never run git again
with settings or hooks that an agent could have written.
"""

import os
import re
import shutil
import tempfile
from collections.abc import Iterable, Mapping
from contextlib import suppress
from datetime import datetime

from outrider.core.errors import RepositoryError, Unpublishable
from outrider.core.wording import one_line
from outrider.host.git import NO_USER_SETTINGS, Git, readable
from outrider.pipeline.settings import Settings

_REFS = "refs/pipeline"
# What instructs an agent or runs by itself, at any depth and in any letter case.
_AGENT_FILE = re.compile(
    rb'(?i)[\t/]"?(?:\.cursor(?:rules|ignore|indexingignore)?|\.outrider|\.claude|\.codex|\.agents|\.mcp\.json'
    rb'|\.envrc|AGENTS\.md|CLAUDE\.md)(?:/|"?$)'
)
_PLAIN_DIFF = ("--no-color", "--no-ext-diff", "--no-textconv")


class Vault:
    def __init__(self, path: str) -> None:
        self.path = path
        self._git = Git(path, variables=NO_USER_SETTINGS, settings=("gc.auto=0", "maintenance.auto=false"))
        # Checking out a large repository, and removing it, would take most of a stage's time.
        self._spare, self._spare_index = os.path.join(path, "spare"), os.path.join(path, "spare.index")
        ready = os.path.join(path, "ready")
        if not os.path.exists(ready):
            shutil.rmtree(path, ignore_errors=True)
            os.makedirs(path)
            self._git.run("init", "-q", "--bare", "--template=")
            os.mkdir(ready)

    def take(self, checkout: str, ref: str) -> str | None:
        """Copy one ref's history from a local checkout, and give its commit if there is one."""
        fetch = ("fetch", "-q", "--no-tags", "--update-shallow", "--", checkout, f"+{ref}:refs/local")
        return None if self._git.ask(*fetch) is None else self._git.ask("rev-parse", "refs/local")

    def keep(self, **objects: str) -> None:
        """Name what a hand-over must carry."""
        updates = "".join(f"update {_REFS}/{name} {oid}\n" for name, oid in objects.items())
        self._git.run("update-ref", "--stdin", stdin=updates.encode())

    def paths(self, commit: str, *below: str) -> list[str]:
        return readable(self._git.run("ls-tree", "-r", "-z", "--name-only", commit, *below)).split("\0")[:-1]

    def read(self, commit: str, path: str) -> bytes | None:
        done = self._git.attempt("cat-file", "blob", f"{commit}:{path}") if "\0" not in path else None
        return done.stdout if done and not done.returncode else None

    def diff(self, *revisions: str) -> str:
        return self._git.run("diff", *_PLAIN_DIFF, *revisions, "--").decode(errors="replace")

    def patch(self, revisions: str) -> bytes:
        return self._git.run("diff", *_PLAIN_DIFF, "--binary", revisions, "--")

    def changed(self, *revisions: str) -> list[str]:
        names = self._git.run("diff", "--name-only", "--no-renames", "-z", *revisions, "--")
        return readable(names).split("\0")[:-1]

    def tree_after(self, commit: str, patch: bytes, without: Iterable[str] = ()) -> str:
        with tempfile.TemporaryDirectory(dir=self.path) as scratch:
            git = Git(self.path, variables=NO_USER_SETTINGS | {"GIT_INDEX_FILE": f"{scratch}/index"})
            git.run("read-tree", commit)
            options = ("--cached", "--whitespace=nowarn", *(f"--exclude={path}" for path in without))
            if patch and (done := git.attempt("apply", *options, stdin=patch)).returncode:
                said = one_line(readable(done.stderr), 500)
                raise Unpublishable(
                    f"The change does not fit the pinned commit: {said}", "Take that part back."
                )
            return git.run("write-tree").decode().strip()

    def commit(self, tree: str, parent: str, message: str, settings: Settings, when: datetime) -> str:
        """The same arguments give the same commit, on any machine, so a repeated push adds nothing."""
        identity = {
            "NAME": settings.bot_name,
            "EMAIL": settings.bot_email,
            "DATE": f"{when.timestamp():.0f} +0000",
        }
        variables = {
            f"GIT_{who}_{key}": value for who in ("AUTHOR", "COMMITTER") for key, value in identity.items()
        }
        git = Git(self.path, variables=NO_USER_SETTINGS | variables)
        text = f"{message.replace(chr(0), '').strip()}\n".encode()
        return git.run("commit-tree", "-p", parent, tree, stdin=text).decode().strip()

    def clone(self, folder: str, commit: str, base: str, extra: Mapping[str, bytes], bot: Settings) -> None:
        """Check `commit` out, with no remote, under one more commit that is never published.

        That one holds the `extra` files, and `base`'s agent files in place of `commit`'s.
        """
        script = [
            b"commit refs/heads/work\ncommitter Outrider <> now\n",
            _data(b"Add the run's support files"),
        ]
        script.append(f"from {commit}\n".encode())
        if commit != base:
            script += (b"D %b\n" % line.partition(b"\t")[2] for line in self._agent_files(commit))
            script += (
                re.sub(rb"^(\d+) \w+ (\w+)\t", rb"M \1 \2 ", line) + b"\n" for line in self._agent_files(base)
            )
        script += (b"M 644 inline %b\n%b" % (_quoted(path), _data(data)) for path, data in extra.items())
        try:
            self._check_out(folder, b"".join(script), bot)
        except RepositoryError:
            # The spare may have held what cannot be removed. It is used up now.
            self._check_out(folder, b"".join(script), bot)

    def recycle(self, folder: str) -> None:
        """Keep the files of a clone that is done with, though not its `.git`, for the next one to start from."""
        if not os.path.islink(folder):
            with suppress(OSError):
                _discard(os.path.join(folder, ".git"), self.path)
                os.rename(folder, self._spare)

    def _check_out(self, folder: str, script: bytes, bot: Settings) -> None:
        _discard(folder, self.path)
        os.makedirs(folder)
        with suppress(FileNotFoundError):
            os.rename(self._spare, folder)
        os.mkdir(f"{folder}/.git")
        git = Git(folder, variables=NO_USER_SETTINGS)
        git.run("init", "-q", "--template=", "-b", "work")
        with open(f"{folder}/.git/objects/info/alternates", "w") as file:
            file.write(f"{self.path}/objects\n")
        with open(f"{folder}/.git/config", "a") as file:
            # With these the agent can commit, though its commits are not the ones published.
            name, email = (re.sub(r'["\\]', r"\\\g<0>", text) for text in (bot.bot_name, bot.bot_email))
            file.write(f'[user]\n\tname = "{name}"\n\temail = "{email}"\n')
        with suppress(FileNotFoundError):
            shutil.copy(f"{self.path}/shallow", f"{folder}/.git")
        with suppress(FileNotFoundError):
            # By this index, which no agent has had, git knows which files are as it wrote them.
            os.rename(self._spare_index, f"{folder}/.git/index")
        git.run("fast-import", "--quiet", "--date-format=now", stdin=script)
        git.run("clean", "-qffdx")
        git.run("reset", "-q", "--hard")
        shutil.copy2(f"{folder}/.git/index", f"{self._spare_index}.new")
        os.rename(f"{self._spare_index}.new", self._spare_index)

    def pack(self, bundle: str) -> None:
        self._git.run("bundle", "create", "-q", bundle, f"--glob={_REFS}")

    def unpack(self, bundle: str) -> None:
        if not os.path.isfile(bundle):
            raise RepositoryError(f"There is no {bundle}.", "Give the whole folder that --hand-over wrote.")
        self._git.run("fetch", "-q", "--no-tags", "--", bundle, f"+{_REFS}/*:{_REFS}/*")

    def _agent_files(self, commit: str) -> list[bytes]:
        return list(filter(_AGENT_FILE.search, self._git.run("ls-tree", "-r", commit).split(b"\n")))


def _discard(path: str, scratch: str) -> None:
    """Free this name, even if it is a link or holds what cannot be removed."""
    if os.path.lexists(path):
        rubbish = tempfile.mkdtemp(dir=scratch)
        os.rename(path, os.path.join(rubbish, "it"))
        shutil.rmtree(rubbish, ignore_errors=True)


def _data(data: bytes) -> bytes:
    return b"data %d\n%b\n" % (len(data), data)


def _quoted(path: str) -> bytes:
    return b'"%b"' % re.sub(rb'["\\\x00-\x1f]', lambda found: b"\\%03o" % found[0][0], path.encode())
