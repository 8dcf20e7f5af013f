"""A call as rules see it: its entry, and what several rules would each have to work out from that."""

from __future__ import annotations

from functools import cached_property

from outrider.guard.entry import disk
from outrider.guard.entry.paths import SCRATCH, CallPaths, within
from outrider.guard.policy.globs import matches_any

TYPE_CHECKING = False
if TYPE_CHECKING:
    from cel_expr_python.cel import Activation  # type: ignore[import-untyped]

    from outrider.guard.entry import Command, Entry
    from outrider.guard.policy.globs import PathSelector

    # How a glob may begin (`~`, `.` or `{outrider}`), and the folder that this stands for.
    Anchor = tuple[str, str]

# The fields of an entry that hold paths.
PATHS = ("reads", "writes", "deletes")
# The index key that every call has, for rules that have only a `when`.
ALWAYS = "*"


def program_names(command: Command) -> tuple[str, str]:
    """Return the program's name, and that name without its ending: `mkfs.ext4` is a `mkfs` too."""
    return command.program, command.program.partition(".")[0]


class RuleInput:
    """One call that is being judged. `own_folders` are Outrider's folders for settings and state."""

    def __init__(self, entry: Entry, own_folders: list[str]) -> None:
        self.entry = entry
        self._own_folders = own_folders
        self._spellings: dict[str, list[str]] = {}

    def index_keys(self) -> set[str]:
        """Return what the call has that a rule may select by: its effects, its kinds of paths, its programs."""
        keys = {ALWAYS, *self.entry.effects}
        keys.update(field for field in PATHS if getattr(self.entry, field))
        for command in self.entry.commands:
            keys.update(program_names(command))
        return keys

    @cached_property
    def cel_variables(self) -> Activation:
        from outrider.guard.policy import cel

        return cel.bind(self.entry)

    @cached_property
    def uncontained(self) -> RuleInput | None:
        """The call less what it runs in a sandbox. None if that leaves no shell command."""
        if self.entry.tool != "Shell" or self.entry.is_contained:
            return None
        from outrider.guard.policy import contain

        part = contain.uncontained_part(self.entry)
        return RuleInput(part, self._own_folders) if part else None

    def is_selected(self, path: str, selector: PathSelector) -> bool:
        """Whether a rule's list of globs selects one of the call's paths."""
        wanted, excepted, spares_scratch = selector
        if path not in self._spellings:
            self._spellings[path] = self._spell(path)
        spellings = self._spellings[path]
        name = path.rpartition("/")[2].lower()
        if not matches_any(wanted, name, spellings) or matches_any(excepted, name, spellings):
            return False
        return not (spares_scratch and self._call_paths.zone(path) == SCRATCH)

    @cached_property
    def _call_paths(self) -> CallPaths:
        return CallPaths(self.entry)

    @cached_property
    def _anchors(self) -> list[Anchor]:
        """The user's home and each checkout of the workspace, as they are named and with links resolved."""
        # A worktree in Outrider's own folders belongs to its session alone.
        users_worktrees = [folder for folder in self.entry.worktrees if not self._is_outriders(folder)]
        anchors = [("~", self.entry.user_home)]
        anchors += [(".", folder) for folder in (*self.entry.roots, *users_worktrees)]
        if not self.entry.elsewhere:
            anchors += [(prefix, disk.realpath(folder)) for prefix, folder in anchors]
        return list(dict.fromkeys(anchors))

    def _is_outriders(self, path: str) -> bool:
        return any(within(path, own_folder) for own_folder in self._own_folders)

    def _spell(self, path: str) -> list[str]:
        """Return the path as it is, and from each anchor above it, in lower case and with a closing slash."""
        anchors = [(prefix, folder) for prefix, folder in self._anchors if within(path, folder)]
        for own_folder in self._own_folders:
            # A workspace can lie inside Outrider's folder, and is still the agent's to change.
            if within(path, own_folder) and not _has_workspace_inside(anchors, own_folder):
                anchors.append(("{outrider}", own_folder))
        spellings = [path] + [prefix + path[len(folder.rstrip("/")) :] for prefix, folder in anchors]
        return [spelling.lower() + "/" for spelling in spellings]


def _has_workspace_inside(anchors: list[Anchor], outer: str) -> bool:
    return any(prefix == "." and folder != outer and within(folder, outer) for prefix, folder in anchors)
