"""Prompts, knowledge and skills: ours, unless the base branch has one of the same name. Also its guides."""

from collections.abc import Iterator
from functools import cached_property
from importlib.resources import files
from importlib.resources.abc import Traversable

from outrider.core import limits
from outrider.core.errors import SettingsError
from outrider.pipeline import conventions
from outrider.pipeline.trace.bare_repo import BareRepo

PROMPTS = ".outrider/prompts"
KNOWLEDGE = ".cursor/knowledge"

_OURS = files("outrider.pipeline") / "texts"


class Prompts:
    def __init__(self, bare_repo: BareRepo, base: str) -> None:
        self._bare_repo, self._base = bare_repo, base
        self._paths = bare_repo.paths(base)
        homes = (f"{PROMPTS}/", f"{KNOWLEDGE}/", ".cursor/skills/")
        self._theirs = {path.casefold(): path for path in self._paths if path.startswith(homes)}

    @cached_property
    def guides(self) -> list[str]:
        """A template is one too, since its checklist says what a change must include."""
        return conventions.guides(self._paths) + conventions.templates(self._paths)

    @cached_property
    def templates(self) -> dict[str, str]:
        """The text of the base's pull request templates, by path."""
        found = {
            path: self._bare_repo.read(self._base, path) or b"" for path in conventions.templates(self._paths)
        }
        return {
            path: data.decode("utf-8-sig", "replace").replace("\r\n", "\n") for path, data in found.items()
        }

    def prompt(self, name: str) -> str:
        if (path := self._theirs.get(f"{PROMPTS}/{name}.md")) is None:
            return (_OURS / "prompts" / f"{name}.md").read_text().strip()
        data = self._bare_repo.read(self._base, path) or b""
        if not data.strip() or len(data) > limits.SETTINGS_BYTES:
            raise SettingsError(f"{path} is empty, or larger than 1 MiB.", "Write a prompt, or remove it.")
        try:
            return data.decode("utf-8-sig").replace("\r\n", "\n").strip()
        except UnicodeDecodeError:
            raise SettingsError(f"{path} is not UTF-8 text.", "Save it as UTF-8.") from None

    def support(self) -> dict[str, bytes]:
        """The built-in files that a clone needs, by their path there."""
        ours = (each for kind in ("knowledge", "skills") for each in _walk(_OURS / kind, f".cursor/{kind}"))
        return {path: data for path, data in ours if path.casefold() not in self._theirs}

    def knowledge(self) -> list[str]:
        return sorted(
            path for path in (*self._theirs.values(), *self.support()) if path.startswith(KNOWLEDGE)
        )


def _walk(folder: Traversable, path: str) -> Iterator[tuple[str, bytes]]:
    for entry in folder.iterdir():
        if entry.is_dir():
            yield from _walk(entry, f"{path}/{entry.name}")
        else:
            yield f"{path}/{entry.name}", entry.read_bytes()
