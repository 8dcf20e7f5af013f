"""Checks a policy file's text, and turns its rules into plain values that load fast. It does no I/O."""

import re
from typing import Any

from outrider.core import limits, toml_text
from outrider.core.errors import PolicyError
from outrider.core.wording import nearest
from outrider.guard.entry import EFFECTS
from outrider.guard.policy.globs import compile_paths
from outrider.guard.policy.rule_input import PATHS
from outrider.guard.policy.verdict import ACTIONS, CONTAIN, DECIDERS
from outrider.guard.shell.arguments.patterns import compile_commands

_TEXTS = ("id", "when", "action", "decider", "reason", "safe_way")
_SELECTORS = ("commands", "effects", *PATHS)
_LISTS = (*_SELECTORS, "unless", "lifts", "matches", "passes")


def compile_file(path: str, data: bytes) -> list[dict[str, Any]]:
    """Return a dict for each rule. Raises PolicyError, whose cause begins with the file and line."""
    text = _decode(path, data)
    lines = text.split("\n")
    tables = _rule_tables(path, _parse(path, text), lines)
    starts = [index for index, line in enumerate(lines) if re.match(r"(?i)\s*\[\[\s*rule\s*\]\]", line)]
    if len(starts) != len(tables):
        starts = [0] * len(tables)  # Some rules are written in another way, so no line is sure.
    rules: dict[str, dict[str, Any]] = {}
    for start, table in zip(starts, tables, strict=True):
        compiler = _RuleCompiler()
        try:
            rule = compiler.compile(table)
            if rule["id"] in rules:
                raise PolicyError(f"Two rules have the id {rule['id']!r}.", "Rename one.")
        except PolicyError as error:
            number = _line_of(compiler.current_key, lines, start)
            raise PolicyError(f"{path}:{number}: {error.cause}", error.cure) from None
        rules[rule["id"]] = rule | {"line": start + 1}
    return list(rules.values())


def _decode(path: str, data: bytes) -> str:
    if len(data) > limits.SETTINGS_BYTES:
        raise PolicyError(f"{path} is larger than 1 MiB.", "Keep fewer rules.")
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise PolicyError(f"{path} is not UTF-8 text.", "Save it as UTF-8.") from None


def _parse(path: str, text: str) -> dict[str, Any]:
    try:
        return toml_text.loads(text)
    except ValueError as error:
        named_line = re.search(r"at line (\d+)", str(error))
        # An error that names no line is at the end. Bytes are split only at true line ends.
        number = named_line[1] if named_line else len(text.encode().splitlines())
        raise PolicyError(f"{path}:{number}: This is not valid TOML: {error}.", "Correct it.") from None


def _rule_tables(path: str, document: dict[str, Any], lines: list[str]) -> list[Any]:
    """Return the table of each `[[rule]]`, and refuse anything else in the document."""
    tables: list[Any] = []
    for key, value in document.items():
        if key.lower() != "rule" or not isinstance(value, list):
            pattern = rf"\W*{re.escape(key)}"
            numbers = (number for number, line in enumerate(lines, 1) if re.match(pattern, line))
            raise PolicyError(
                f"{path}:{next(numbers, 1)}: {key!r} is not a rule.", "Begin each rule with [[rule]]."
            )
        tables += value
    if len(tables) > limits.POLICY_RULES:
        raise PolicyError(f"{path} has more than {limits.POLICY_RULES:,} rules.", "Keep fewer rules.")
    return tables


def _line_of(key: str, lines: list[str], start: int) -> int:
    """Return the number of the line that sets `key` in the rule at index `start`, or else of the rule's first."""
    for index in range(start + 1, len(lines)):
        line = lines[index]
        if line.lstrip().startswith("[["):
            break
        if _normal_key(line.partition("=")[0].strip()) == key:
            return index + 1
    return start + 1


def _normal_key(key: str) -> str:
    return key.lower().replace("-", "_")


class _RuleCompiler:
    """Compiles one rule. After an error, `current_key` says which key's line to name."""

    current_key = "id"

    def compile(self, table: object) -> dict[str, Any]:
        rule = self._read_keys(table)
        self._check_action(rule)
        for key in ("effects", "unless"):
            self.current_key = key
            for effect in rule[key]:
                check_effect(effect)
        self.current_key = "when"
        rule["selects"] = any(rule[key] for key in _SELECTORS)
        if rule["when"]:
            rule["when"] = _compile_condition(rule["when"])
        elif not rule["selects"]:
            raise PolicyError("The rule does not say when it applies.", f"Add when, {', '.join(_SELECTORS)}.")
        rule["commands"] = compile_commands(rule["commands"])
        rule["paths"] = {}
        for key in PATHS:
            if globs := rule.pop(key):
                rule["paths"][key] = compile_paths(globs)
        self.current_key = "id"
        if not re.fullmatch(r"[\w.:/-]{1,80}", rule["id"]):
            raise PolicyError(
                "The rule needs an id of up to 80 letters, digits and hyphens.", 'Add id = "its-name".'
            )
        return rule

    def _check_action(self, rule: dict[str, Any]) -> None:
        """Check the action and the keys that depend on it, and give a hold its default decider."""
        self.current_key = "action"
        rule["action"] = _choice("action", rule["action"], (*ACTIONS, CONTAIN))
        self.current_key = "decider"
        if rule["action"] == "hold":
            rule["decider"] = _choice("decider", rule["decider"] or "person", DECIDERS)
        elif rule["decider"]:
            raise PolicyError("Only a hold has a decider.", 'Remove it, or set action = "hold".')
        self.current_key = "lifts"
        if rule["lifts"] and rule["action"] != "allow":
            raise PolicyError("Only an allow rule lifts others.", 'Remove `lifts`, or set action = "allow".')

    def _read_keys(self, table: object) -> dict[str, Any]:
        """Return a value of the right type for every key, with an empty one for a key that is left out."""
        if not isinstance(table, dict):
            raise PolicyError("This is not a rule.", "Begin each rule with [[rule]].")
        rule: dict[str, Any] = dict.fromkeys(_TEXTS, "") | {key: [] for key in _LISTS} | {"exceptions": False}
        seen = set()
        for written_key, value in table.items():
            key = _normal_key(written_key)
            self.current_key = key
            if key not in rule:
                cure = f"{nearest(key, rule)}Its keys are: {', '.join(rule)}."
                raise PolicyError(f"A rule has no key {written_key!r}.", cure)
            if key in seen:
                raise PolicyError(f"The rule sets `{key}` twice, in two spellings.", "Keep one.")
            seen.add(key)
            rule[key] = _checked_value(key, value)
        return rule


def _checked_value(key: str, value: object) -> bool | str | list[str]:
    if key == "exceptions":
        if not isinstance(value, bool):
            raise PolicyError("`exceptions` must be true or false.", "Write it without quotes.")
        return value
    cure = "Put each in quotes, and leave none empty."
    if key in _TEXTS:
        if not isinstance(value, str):
            raise PolicyError(f"`{key}` must be text.", cure)
        return value.strip()
    items: list[Any] = value if isinstance(value, list) else [value]
    if not all(isinstance(item, str) and item.strip() for item in items):
        raise PolicyError(f"`{key}` must be a list of texts.", cure)
    return [item.strip() for item in items]


def check_effect(name: str) -> None:
    """Raise PolicyError unless there is an effect of this name."""
    if name not in EFFECTS:
        raise PolicyError(f"There is no effect {name!r}.", f"{nearest(name, EFFECTS)}See docs/rules.md.")


def _compile_condition(source: str) -> bytes | str:
    """Return the condition compiled or, on a Python without CEL, as it was written."""
    try:
        from outrider.guard.policy import cel
    except PolicyError:
        return source
    return cel.compile_condition(source)


def _choice(key: str, value: str, choices: tuple[str, ...]) -> str:
    if value.lower() not in choices:
        cause = f"There is no {key} {value!r}." if value else f"The rule has no {key}."
        raise PolicyError(cause, f"{nearest(value, choices)}Choose from: {', '.join(choices)}.")
    return value.lower()
