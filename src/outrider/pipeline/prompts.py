"""The prompts, knowledge files and skills that agents get: ours, unless the base has one of the same name."""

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

_SKILLS = ".cursor/skills"
_BUILT_IN = files("outrider.pipeline") / "texts"


class Prompts:
    """The texts that apply at the commit `base`, with that commit's guides and pull request templates."""

    def __init__(self, bare_repo: BareRepo, base: str) -> None:
        self._bare_repo = bare_repo
        self._base = base
        self._paths = bare_repo.paths(base)
        folders = (f"{PROMPTS}/", f"{KNOWLEDGE}/", f"{_SKILLS}/")
        # The paths of the project's own texts, by their lower-case form.
        self._project_files = {path.casefold(): path for path in self._paths if path.startswith(folders)}

    @cached_property
    def guides(self) -> list[str]:
        """The paths of the project's guides. A template is one, since its checklist says what a change needs."""
        return conventions.guides(self._paths) + conventions.templates(self._paths)

    @cached_property
    def templates(self) -> dict[str, str]:
        """The text of the base's pull request templates, by path."""
        texts = {}
        for path in conventions.templates(self._paths):
            texts[path] = self._read(path).decode("utf-8-sig", "replace").replace("\r\n", "\n")
        return texts

    def prompt(self, name: str) -> str:
        """The project's prompt of this name, or else ours."""
        path = self._project_files.get(f"{PROMPTS}/{name}.md")
        if path is None:
            return (_BUILT_IN / "prompts" / f"{name}.md").read_text().strip()
        data = self._read(path)
        if not data.strip() or len(data) > limits.SETTINGS_BYTES:
            raise SettingsError(f"{path} is empty, or larger than 1 MiB.", "Write a prompt, or remove it.")
        try:
            return data.decode("utf-8-sig").replace("\r\n", "\n").strip()
        except UnicodeDecodeError:
            raise SettingsError(f"{path} is not UTF-8 text.", "Save it as UTF-8.") from None

    def support(self) -> dict[str, bytes]:
        """The built-in knowledge files and skills that a clone needs, by their path there."""
        built_in = [*_walk(_BUILT_IN / "knowledge", KNOWLEDGE), *_walk(_BUILT_IN / "skills", _SKILLS)]
        return {path: data for path, data in built_in if path.casefold() not in self._project_files}

    def knowledge(self) -> list[str]:
        """The paths of all the knowledge files in a clone, both the project's and ours."""
        paths = [*self._project_files.values(), *self.support()]
        return sorted(path for path in paths if path.startswith(KNOWLEDGE))

    def _read(self, path: str) -> bytes:
        return self._bare_repo.read(self._base, path) or b""


def _walk(folder: Traversable, path: str) -> Iterator[tuple[str, bytes]]:
    """Each file below `folder`, under the path that it has if that folder is copied to `path`."""
    for entry in folder.iterdir():
        if entry.is_dir():
            yield from _walk(entry, f"{path}/{entry.name}")
        else:
            yield f"{path}/{entry.name}", entry.read_bytes()
