"""A `.cursor/hooks.json`: what Cursor makes of it, and our entries in it."""

import hashlib
import json
import os
import re
import warnings
from collections.abc import Container
from contextlib import suppress
from typing import Any, NamedTuple, NoReturn

from outrider.core.errors import SettingsError
from outrider.core.wording import nearest
from outrider.guard.cursor.payloads import EVENTS, GATES
from outrider.host import files
from outrider.host.config_edit import text_files
from outrider.host.config_edit.jsonc import Document
from outrider.host.cursor.hook_command import (
    RUN,
    hook_command,
    interpreter_of,
    launcher,
    scope_of,
    uncommented,
)
from outrider.host.paths import Home, private_folder

Hooks = dict[str, list[dict[str, Any]]]

GATE_TIMEOUT_S = 45
OTHER_TIMEOUT_S = 10
# A supervised call waits nearly this long. For each entry with more, Cursor prints a warning.
_RUN_TIMEOUT_S = 3600

# Each entry costs a process on every call that it matches, so a call has one gate and one report of its end.
# Shell and Read are judged at their own gates, after any other hook has rewritten them. MCP tools and subagents
# meet both gates, since some builds skip the second. A Write is reported by afterFileEdit, which has the old text.
_MATCHERS = {"preToolUse": "^(?!(?:Shell|Read)$)", "postToolUse": "^(?!Write$)"}
_RESULTS = ("postToolUse", "postToolUseFailure", "afterFileEdit")
_REPEATS = ("afterShellExecution", "afterMCPExecution")  # Of what the gate and postToolUse say.
REGISTERED = tuple(event for event in EVENTS if event not in _REPEATS)


class _OwnEntry(NamedTuple):
    """An entry of ours, and its position in its event's list."""

    event: str
    position: int
    fields: dict[str, Any]


class Receipt:
    """A file's text before our entries went in, and after, so that taking them out restores every byte."""

    def __init__(self, home: Home, path: str) -> None:
        name = hashlib.sha256(os.fsencode(path)).hexdigest()[:32]
        self._path = os.path.join(home.state, "hooks", f"{name}.json")

    def read(self) -> dict[str, Any]:
        return dict(json.loads(files.read_if_there(self._path) or b"{}"))

    def write(self, **fields: object) -> None:
        private_folder(os.path.dirname(self._path))
        files.write_whole(self._path, json.dumps(fields).encode())

    def forget(self) -> None:
        files.remove(self._path)


def restore(path: str, original: str | None) -> None:
    """Put a file's original text back. With None, there was no file."""
    if original is None:
        files.remove(os.path.realpath(path))
    else:
        text_files.write_text(path, original)


class HooksFile:
    """The hooks file in `folder`, which is a project or the user's home."""

    def __init__(self, home: Home, folder: str) -> None:
        self.home = home
        self.path = os.path.join(folder, ".cursor", "hooks.json")
        self._receipt = Receipt(home, self.path)

    def require_unlinked(self) -> None:
        """Raise SettingsError if the file or its folder is a symlink."""
        if os.path.islink(self.path) or os.path.islink(os.path.dirname(self.path)):
            raise SettingsError(
                f"Cursor ignores a project's hooks behind a symlink, as {self.path} is.",
                "Put the real file there.",
            )

    def load(self) -> Hooks:
        """Return each event's entries. Raises, naming the flaw, if Cursor would drop the file."""
        return _load(text_files.read_text(self.path), self.path)

    def own(self) -> list[tuple[str, dict[str, Any]]]:
        """Return each event with an entry of ours, whether or not Cursor would load the file."""
        return [(own.event, own.fields) for own in _ours(Document.read(self.path))]

    def guards(self, *scopes: str) -> bool:
        """Whether Cursor loads the file, and it starts this home's hook, fail-closed, at every gate."""
        try:
            hooks = self.load()
        except SettingsError:
            return False

        def is_guarded(event: str) -> bool:
            return any(self._is_sound(event, entry, scopes) for entry in hooks.get(event, ()))

        return os.path.isfile(launcher(self.home)) and all(map(is_guarded, GATES))

    def _is_sound(self, event: str, entry: dict[str, Any], scopes: tuple[str, ...]) -> bool:
        return (
            entry.get("failClosed") is True
            and entry.get("matcher", "") in ("", "*", _MATCHERS.get(event))
            and (not scopes or scope_of(entry) in scopes)
            and os.access(interpreter_of(self.home, event, entry), os.X_OK)
        )

    def reports_results(self) -> bool:
        """Whether Cursor starts our hook when a call has ended."""
        try:
            return any(map(scope_of, self.load().get("postToolUse", ())))
        except SettingsError:
            return False

    def is_only_temporary(self) -> bool:
        """Whether there is no file here, but for the one that a run of ours has put."""
        if not os.path.lexists(self.path):
            return True
        try:
            document = Document.read(self.path)
        except SettingsError:
            return False
        receipt = self._receipt.read()
        if receipt.get("written") == document.text:
            return receipt["original"] is None and receipt["scope"] == RUN
        return bool(_ours(document, RUN)) and _is_bare(_without(document, RUN))

    def add(self, scope: str, *, results: bool = True) -> bool:
        """Put our entries in, and return whether the file changed. Raises if Cursor would drop it, before or after.

        Without `results`, no hook is told how a call has ended.
        """
        events = [event for event in REGISTERED if results or event not in _RESULTS]
        self.load()
        before = Document.read(self.path)
        after = before if before.get(["version"]) else before.put(["version"], 1)
        after = _without(after, scope, [event for event in EVENTS if event not in events])
        for event in events:
            after = self._with_one_entry(after, event, scope)
        loaded = _load(after.text, self.path)
        if any(self._entry(event, scope) not in loaded.get(event, ()) for event in events):
            _raise_dropped(
                self.path, "a `/*` in one of its strings hides our entries", "Write it as `\\/\\u002a`."
            )
        if after.text == before.text:
            return False
        made = self._receipt.read().get("made_folder") or not os.path.lexists(os.path.dirname(self.path))
        self._receipt.write(
            original=self._original(before, scope), written=after.text, scope=scope, made_folder=made
        )
        after.write(self.path)
        return True

    def take_out(self, scope: str) -> bool:
        """Remove our entries, and return whether the file changed."""
        document = Document.read(self.path)
        receipt = self._receipt.read()
        found = bool(_ours(document, scope))
        if found:
            restore(self.path, self._original(document, scope))
        if receipt.get("scope") == scope:
            self._receipt.forget()
        if receipt.get("made_folder") or (found and not receipt and scope == RUN):
            with suppress(OSError):
                os.rmdir(os.path.dirname(self.path))
        return found

    def _original(self, document: Document, scope: str) -> str | None:
        """Return the text without our entries; None if then there would be no file."""
        receipt = self._receipt.read()
        if receipt.get("written") == document.text and receipt.get("scope") == scope:
            return receipt["original"]  # type: ignore[no-any-return]
        if not os.path.exists(self.path):
            return None
        rest = _without(document, scope)
        was_made_for_run = scope == RUN and rest.text != document.text and _is_bare(rest)
        return None if was_made_for_run else rest.text

    def _with_one_entry(self, document: Document, event: str, scope: str) -> Document:
        """Return the document with exactly one entry of ours for this event, as it should be."""
        wanted = self._entry(event, scope)
        found = [own for own in _ours(document, scope) if own.event == event]
        if not found:
            return document.append(["hooks", event], wanted)
        first, *repeats = found
        for repeat in reversed(repeats):
            document = document.remove(["hooks", event, repeat.position])
        if first.fields == wanted:
            return document
        return document.put(["hooks", event, first.position], wanted)

    def _entry(self, event: str, scope: str) -> dict[str, object]:
        entry: dict[str, object] = {"command": hook_command(self.home, event, scope)}
        if event in _MATCHERS:
            entry["matcher"] = _MATCHERS[event]
        if event not in GATES:
            return entry | {"timeout": OTHER_TIMEOUT_S}
        return entry | {"timeout": _RUN_TIMEOUT_S if scope == RUN else GATE_TIMEOUT_S, "failClosed": True}


def _ours(document: Document, scope: str = "") -> list[_OwnEntry]:
    """Return our entries of this scope, or of any."""
    hooks = document.get(["hooks"])
    if not isinstance(hooks, dict):
        return []
    found = []
    for event, entries in hooks.items():
        if not isinstance(entries, list):
            continue
        for position, entry in enumerate(entries):
            its_scope = scope_of(entry)
            if its_scope and scope in ("", its_scope):
                found.append(_OwnEntry(event, position, entry))
    return found


def _without(document: Document, scope: str, events: Container[str] | None = None) -> Document:
    """Return the document without our entries, or only without those for `events`."""
    for event, position, _ in reversed(_ours(document, scope)):
        if events is not None and event not in events:
            continue
        is_alone = len(document.get(["hooks", event])) == 1
        document = document.remove(["hooks", event] if is_alone else ["hooks", event, position])
    return document


def _is_bare(document: Document) -> bool:
    return "".join(document.text.split()) == '{"version":1,"hooks":{}}'


def _load(text: str, path: str) -> Hooks:
    """Read a hooks file as Cursor does. Raises SettingsError where Cursor would drop it."""
    if text.startswith("\ufeff"):
        _raise_dropped(path, "it begins with a byte order mark", "Save it as UTF-8 without a BOM.")
    bare = uncommented(text)
    if not bare.strip():
        return {}
    try:
        file = json.loads(bare, parse_constant=int)
    except (ValueError, RecursionError) as error:
        _raise_not_json(text, bare, path, error)
    hooks = file.get("hooks", {}) if isinstance(file, dict) else None
    if not isinstance(hooks, dict):
        _raise_dropped(path, "it has no object `hooks`", 'Write it as {"version": 1, "hooks": {...}}.')
    if not _is_count(file.get("version")) and (hooks or "version" in file):
        _raise_dropped(
            path, "it has no valid `version`", 'Add "version": 1, which also switches its hooks on.'
        )
    for event, entries in hooks.items():
        if event not in EVENTS:
            _raise_dropped(
                path, f"{event!r} is no event of Cursor's", f"{nearest(event, EVENTS)}Rename or remove it."
            )
        if not isinstance(entries, list):
            _raise_dropped(path, f"{event} is not a list", "Put its entries in [ ].")
        for number, entry in enumerate(entries, 1):
            if flaw := _flaw(entry):
                _raise_dropped(path, f"entry {number} of {event} {flaw}", "Correct or remove that entry.")
    return hooks


def _raise_not_json(text: str, bare: str, path: str, error: Exception) -> NoReturn:
    """Raise with the likeliest reason why `bare`, which is `text` less its comments, is not JSON."""
    for string in re.finditer(r'//.*|"(?:[^"\\\n]|\\.)*+"', text):
        if string[0].startswith('"') and "//" in string[0]:
            line = text.count("\n", 0, string.start()) + 1
            _raise_dropped(
                path,
                f"line {line} has `//` in a string, which it takes for a comment",
                "Write it as `\\/\\/`.",
            )
    if comma := re.search(r",\s*[]}]", bare):
        line = bare.count("\n", 0, comma.start()) + 1
        _raise_dropped(path, f"line {line} has a trailing comma", "Remove the comma.")
    _raise_dropped(path, f"it is not JSON ({error})", "Correct it.")


def _flaw(entry: object) -> str:
    """Return why Cursor rejects an entry, or nothing."""
    if not isinstance(entry, dict):
        return "is not an object"
    kind = entry.get("type", "command")
    if kind not in ("command", "prompt"):
        return "has a `type` that is neither command nor prompt"
    if "hooks" in entry and kind not in entry:
        return "nests a `hooks` list, as only Claude Code does"
    if not isinstance(entry.get(kind), str):
        return f"has no `{kind}`"
    if kind == "prompt" and not (_has_text(entry["prompt"]) and _has_text(entry.get("model", "auto"))):
        return "has an empty `prompt` or `model`"
    timeout_s = entry.get("timeout", 60)
    if type(timeout_s) not in (int, float) or timeout_s <= 0:
        return "has a `timeout` that is no number above 0"
    if not isinstance(entry.get("failClosed", False), bool):
        return "has a `failClosed` that is not true or false"
    if entry.get("loop_limit") is not None and not _is_count(entry["loop_limit"]):
        return "has a `loop_limit` that is no count"
    if not _is_matcher(entry.get("matcher", "")):
        return "has a `matcher` that is no JavaScript regular expression"
    return ""


def _has_text(value: object) -> bool:
    return isinstance(value, str) and bool(value.strip())


def _is_matcher(source: object) -> bool:
    """Whether it is a regular expression. Python's syntax stands in for JavaScript's, less common differences."""
    if not isinstance(source, str) or re.search(r"(?<!\\)\(\?(P|#|>|[a-zA-Z]+\))", source):
        return False
    # JavaScript takes any escaped letter, and a look-behind of any width.
    as_python = re.sub(r"\\[a-zA-Z]", "a", source)
    as_python = re.sub(r"\(\?<(?:\w+>|[=!])", "(?:", as_python)
    as_python = as_python.replace("[^]", ".")
    try:
        with warnings.catch_warnings(action="ignore"):
            return source == "*" or re.compile(as_python) is not None
    except (re.error, RecursionError, OverflowError):
        return False


def _is_count(value: Any) -> bool:
    return type(value) in (int, float) and value >= 1 and value % 1 == 0


def _raise_dropped(path: str, flaw: str, cure: str) -> NoReturn:
    raise SettingsError(f"Cursor drops all of {path} in silence, since {flaw}.", cure) from None
