"""Which of git's settings a sandbox gets, and which are safe in a repository that a sandbox made."""

import os
import re
from collections.abc import Iterable
from typing import NamedTuple

from outrider.host.git.command import NO_HOOKS, Git

# What says how a repository is stored. None of it names a program, or a path to write.
_INERT = (
    r"core\.(repositoryformatversion|filemode|logallrefupdates|ignorecase|precomposeunicode|symlinks)",
    r"core\.(autocrlf|eol|safecrlf|sparsecheckout|sparsecheckoutcone)",
    r"extensions\.(objectformat|partialclone)",
    r"(user|author|committer)\.(name|email)",
    r"remote\..+\.(url|fetch|promisor|partialclonefilter|tagopt)",
    r"branch\..+\.(remote|merge)",
    r"submodule\.(.+\.)?(url|active)",
    r"lfs\.repositoryformatversion",
    r"index\.sparse",
)
# The user's way of working. A program that one of these names runs inside the sandbox.
_HABITS = (
    r"(advice|alias|am|apply|blame|branch|checkout|color|column|diff|feature|filter|grep|hook|hooks|i18n)\..+",
    r"(index|log|mailmap|merge|notes|pager|pretty|pull|rebase|rerere|stash|status|submodule|trailer)\..+",
    r"core\.(abbrev|checkstat|commentchar|editor|pager|quotepath|trustctime|untrackedcache|whitespace)",
    r"commit\.(cleanup|status|verbose)|format\.pretty|init\.defaultbranch|tag\.sort|user\.useconfigonly",
    r"lfs\.(url|fetchinclude|fetchexclude)|safe\.directory|protocol\.(.+\.)?allow",
)
# Tests and build tools set these in the repositories that they make.
_HARMLESS = (
    r"core\.(bare|longpaths|quotepath)|extensions\.refstorage|advice\..+|init\.defaultbranch",
    r"(commit|tag)\.gpgsign|gc\.auto|maintenance\.auto|pull\.(rebase|ff)|push\.default",
    r"branch\..+\.(rebase|vscode-merge-base)|remote\..+\.mirror",
)
_NEEDS_KEYS = ("log.showsignature", "merge.verifysignatures")
_IS_INERT = re.compile("|".join((*_INERT, *_HARMLESS)))
_IS_SHOWN = re.compile("|".join((*_INERT, *_HABITS)))
_SIGN_IN = re.compile(r"(?<=://)[^/\s]*:[^/\s]*@|(?<=http://)[^/\s]*@|(?<=https://)[^/\s]*@")
_FALSE = ("false", "no", "off", "0", "")


class Setting(NamedTuple):
    name: str
    value: str
    scope: str = "local"
    origin: str = ""  # The file that it is in.

    @property
    def is_of_repository(self) -> bool:
        return self.scope in ("local", "worktree")


def read(git: Git, *options: str) -> list[Setting]:
    """Return all the settings that `git` has, the weakest first."""
    listed = git.run("config", *options, "--list", "-z", "--show-scope", "--show-origin")
    fields = os.fsdecode(listed).split("\0")
    found = []
    for scope, origin, text in zip(fields[::3], fields[1::3], fields[2::3], strict=False):
        name, has_value, value = text.partition("\n")
        if not (scope == "command" and f"{name}={value}" in map(str.lower, NO_HOOKS)):
            found.append(Setting(name, value if has_value else "true", scope, origin.partition(":")[2]))
    return found


def value_of(settings: list[Setting], name: str) -> str:
    return next((setting.value for setting in reversed(settings) if setting.name == name), "")


def is_on(settings: list[Setting], name: str) -> bool:
    return value_of(settings, name).lower() not in _FALSE


def for_sandbox(settings: Iterable[Setting]) -> list[Setting]:
    """Return the settings that a sandbox may see: none that signs or signs in, and no password in an address."""
    return [
        setting._replace(value=_SIGN_IN.sub("", setting.value))
        for setting in settings
        if _IS_SHOWN.fullmatch(setting.name)
        and setting.name not in _NEEDS_KEYS
        and not _SIGN_IN.search(setting.name)
        and not _is_script_with_secret(setting)
    ]


def _is_script_with_secret(setting: Setting) -> bool:
    if not (setting.name.startswith("alias.") and setting.value.startswith("!")):
        return False
    from outrider.core.redaction import Redactor

    return Redactor().text(setting.value) != setting.value


def is_inert(setting: Setting) -> bool:
    """Whether git outside can obey this setting, whoever wrote it."""
    # `NAME::ADDRESS` starts a helper program.
    return _IS_INERT.fullmatch(setting.name) is not None and not re.match(r"[\w+.-]+::", setting.value)


def as_file(settings: Iterable[Setting]) -> bytes:
    lines = []
    for setting in settings:
        section, _, rest = setting.name.partition(".")
        subsection, has_subsection, key = rest.rpartition(".")
        lines.append(f"[{section} {_quoted(subsection)}]" if has_subsection else f"[{section}]")
        lines.append(f"\t{key} = {_quoted(setting.value)}")
    return os.fsencode("".join(f"{line}\n" for line in lines))


def _quoted(text: str) -> str:
    escaped = text.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n")
    return f'"{escaped}"'
