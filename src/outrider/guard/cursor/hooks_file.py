"""A `.cursor/hooks.json`: what Cursor makes of it, and our entries in it."""

import hashlib
import json
import os
import re
import warnings
from collections.abc import Container
from contextlib import suppress
from typing import Any, NoReturn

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
    if original is None:
        files.remove(os.path.realpath(path))
    else:
        text_files.write_text(path, original)


class HooksFile:
    """The one in `folder`, which is a project or the user's home."""

    def __init__(self, home: Home, folder: str) -> None:
        self.home = home
        self.path = os.path.join(folder, ".cursor", "hooks.json")
        self._receipt = Receipt(home, self.path)

    def require_unlinked(self) -> None:
        if os.path.islink(self.path) or os.path.islink(os.path.dirname(self.path)):
            raise SettingsError(
                f"Cursor ignores a project's hooks behind a symlink, as {self.path} is.",
                "Put the real file there.",
            )

    def load(self) -> Hooks:
        """Raises, naming the flaw, if Cursor would drop the file."""
        return _loaded(text_files.read_text(self.path), self.path)

    def own(self) -> list[tuple[str, dict[str, Any]]]:
        """Each event with an entry of ours, whether or not Cursor would load the file."""
        return [(event, entry) for event, _, entry in _ours(Document.read(self.path))]

    def guards(self, *scopes: str) -> bool:
        """Whether Cursor loads the file, and it starts this home's hook, fail-closed, at every gate."""
        try:
            hooks = self.load()
        except SettingsError:
            return False
        return os.path.isfile(launcher(self.home)) and all(
            any(self._is_sound(event, entry, scopes) for entry in hooks.get(event, ())) for event in GATES
        )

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

    def is_only_lent(self) -> bool:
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
        """Says whether the file changed. It does not if Cursor would drop it, before or after.

        Without `results`, no hook is told how a call has ended.
        """
        events = [event for event in REGISTERED if results or event not in _RESULTS]
        self.load()
        before = Document.read(self.path)
        after = before if before.get(["version"]) else before.put(["version"], 1)
        after = _without(after, scope, [event for event in EVENTS if event not in events])
        for event in events:
            wanted = self._entry(event, scope)
            found = [(at, entry) for name, at, entry in _ours(after, scope) if name == event]
            for at, _ in reversed(found[1:]):
                after = after.remove(["hooks", event, at])
            if not found:
                after = after.append(["hooks", event], wanted)
            elif found[0][1] != wanted:
                after = after.put(["hooks", event, found[0][0]], wanted)
        loaded = _loaded(after.text, self.path)
        if any(self._entry(event, scope) not in loaded.get(event, ()) for event in events):
            _drops(self.path, "a `/*` in one of its strings hides our entries", "Write it as `\\/\\u002a`.")
        if after.text == before.text:
            return False
        made = self._receipt.read().get("made_folder") or not os.path.lexists(os.path.dirname(self.path))
        self._receipt.write(
            original=self._original(before, scope), written=after.text, scope=scope, made_folder=made
        )
        after.write(self.path)
        return True

    def take_out(self, scope: str) -> bool:
        """Says whether the file changed."""
        document, receipt = Document.read(self.path), self._receipt.read()
        if found := bool(_ours(document, scope)):
            restore(self.path, self._original(document, scope))
        if receipt.get("scope") == scope:
            self._receipt.forget()
        if receipt.get("made_folder") or (found and not receipt and scope == RUN):
            with suppress(OSError):
                os.rmdir(os.path.dirname(self.path))
        return found

    def _original(self, document: Document, scope: str) -> str | None:
        """The text without our entries; None if then there would be no file."""
        receipt = self._receipt.read()
        if (receipt.get("written"), receipt.get("scope")) == (document.text, scope):
            return receipt["original"]  # type: ignore[no-any-return]
        if not os.path.exists(self.path):
            return None
        rest = _without(document, scope)
        return None if scope == RUN and rest.text != document.text and _is_bare(rest) else rest.text

    def _entry(self, event: str, scope: str) -> dict[str, object]:
        entry: dict[str, object] = {"command": hook_command(self.home, event, scope)}
        if event in _MATCHERS:
            entry["matcher"] = _MATCHERS[event]
        if event not in GATES:
            return entry | {"timeout": OTHER_TIMEOUT_S}
        return entry | {"timeout": _RUN_TIMEOUT_S if scope == RUN else GATE_TIMEOUT_S, "failClosed": True}


def _ours(document: Document, scope: str = "") -> list[tuple[str, int, dict[str, Any]]]:
    hooks = document.get(["hooks"])
    return [
        (event, at, entry)
        for event, entries in (hooks.items() if isinstance(hooks, dict) else ())
        for at, entry in enumerate(entries if isinstance(entries, list) else ())
        if (found := scope_of(entry)) and scope in ("", found)
    ]


def _without(document: Document, scope: str, events: Container[str] | None = None) -> Document:
    """Without our entries, or only without those for `events`."""
    for event, at, _ in reversed(_ours(document, scope)):
        if events is not None and event not in events:
            continue
        alone = len(document.get(["hooks", event])) == 1
        document = document.remove(["hooks", event] if alone else ["hooks", event, at])
    return document


def _is_bare(document: Document) -> bool:
    return "".join(document.text.split()) == '{"version":1,"hooks":{}}'


def _loaded(text: str, path: str) -> Hooks:
    if text.startswith("\ufeff"):
        _drops(path, "it begins with a byte order mark", "Save it as UTF-8 without a BOM.")
    if not (bare := uncommented(text)).strip():
        return {}
    try:
        file = json.loads(bare, parse_constant=int)
    except (ValueError, RecursionError) as error:
        _explain(text, bare, path, error)
    if not isinstance(file, dict) or not isinstance(hooks := file.get("hooks", {}), dict):
        _drops(path, "it has no object `hooks`", 'Write it as {"version": 1, "hooks": {...}}.')
    if not _is_count(file.get("version")) and (hooks or "version" in file):
        _drops(path, "it has no valid `version`", 'Add "version": 1, which also switches its hooks on.')
    for event, entries in hooks.items():
        if event not in EVENTS:
            _drops(
                path, f"{event!r} is no event of Cursor's", f"{nearest(event, EVENTS)}Rename or remove it."
            )
        if not isinstance(entries, list):
            _drops(path, f"{event} is not a list", "Put its entries in [ ].")
        for number, entry in enumerate(entries, 1):
            if flaw := _flaw(entry):
                _drops(path, f"entry {number} of {event} {flaw}", "Correct or remove that entry.")
    return hooks


def _explain(text: str, bare: str, path: str, error: Exception) -> NoReturn:
    for string in re.finditer(r'//.*|"(?:[^"\\\n]|\\.)*+"', text):
        if string[0][0] == '"' and "//" in string[0]:
            line = text.count("\n", 0, string.start()) + 1
            _drops(
                path,
                f"line {line} has `//` in a string, which it takes for a comment",
                "Write it as `\\/\\/`.",
            )
    if comma := re.search(r",\s*[]}]", bare):
        _drops(
            path,
            f"line {bare.count(chr(10), 0, comma.start()) + 1} has a trailing comma",
            "Remove the comma.",
        )
    _drops(path, f"it is not JSON ({error})", "Correct it.")


def _flaw(entry: object) -> str:
    if not isinstance(entry, dict):
        return "is not an object"
    kind, timeout_s = entry.get("type", "command"), entry.get("timeout", 60)
    if kind not in ("command", "prompt"):
        return "has a `type` that is neither command nor prompt"
    texts = (entry.get("prompt"), entry.get("model", "auto")) if kind == "prompt" else ()
    flaws = {
        "nests a `hooks` list, as only Claude Code does": "hooks" in entry and kind not in entry,
        f"has no `{kind}`": not isinstance(entry.get(kind), str),
        "has an empty `prompt` or `model`": not all(isinstance(text, str) and text.strip() for text in texts),
        "has a `timeout` that is no number above 0": type(timeout_s) not in (int, float) or timeout_s <= 0,
        "has a `failClosed` that is not true or false": not isinstance(entry.get("failClosed", False), bool),
        "has a `loop_limit` that is no count": not (
            entry.get("loop_limit") is None or _is_count(entry["loop_limit"])
        ),
        "has a `matcher` that is no JavaScript regular expression": not _is_matcher(entry.get("matcher", "")),
    }
    return next((flaw for flaw, found in flaws.items() if found), "")


def _is_matcher(source: object) -> bool:
    """Python's syntax stands in for JavaScript's, less the commonest differences."""
    if not isinstance(source, str) or re.search(r"(?<!\\)\(\?(P|#|>|[a-zA-Z]+\))", source):
        return False
    # JavaScript takes any escaped letter, and a look-behind of any width.
    like = re.sub(r"\(\?<(?:\w+>|[=!])", "(?:", re.sub(r"\\[a-zA-Z]", "a", source)).replace("[^]", ".")
    try:
        with warnings.catch_warnings(action="ignore"):
            return source == "*" or re.compile(like) is not None
    except (re.error, RecursionError, OverflowError):
        return False


def _is_count(value: Any) -> bool:
    return type(value) in (int, float) and value >= 1 and value % 1 == 0


def _drops(path: str, flaw: str, cure: str) -> NoReturn:
    raise SettingsError(f"Cursor drops all of {path} in silence, since {flaw}.", cure) from None
