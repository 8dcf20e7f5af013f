"""A policy file's text, checked and turned into plain values that load fast. No I/O."""

import re
from typing import Any

from outrider.core import limits, toml_text
from outrider.core.errors import PolicyError
from outrider.core.wording import nearest
from outrider.guard.entry import EFFECTS
from outrider.guard.policy.globs import compile_paths
from outrider.guard.policy.rule import PATHS
from outrider.guard.policy.verdict import ACTIONS, DECIDERS
from outrider.guard.shell.arguments.patterns import compile_commands

_TEXTS = ("id", "when", "action", "decider", "reason", "safe_way")
_SELECTORS = ("commands", "effects", *PATHS)
_LISTS = (*_SELECTORS, "unless", "lifts", "matches", "passes")


def compile_file(path: str, data: bytes) -> list[dict[str, Any]]:
    """Raises PolicyError, whose cause begins with the file and line."""
    if len(data) > limits.SETTINGS_BYTES:
        raise PolicyError(f"{path} is larger than 1 MiB.", "Keep fewer rules.")
    try:
        text = data.decode("utf-8-sig")
        document = toml_text.loads(text)
    except UnicodeDecodeError:
        raise PolicyError(f"{path} is not UTF-8 text.", "Save it as UTF-8.") from None
    except ValueError as error:
        line = re.search(r"at line (\d+)", str(error))
        place = f"{path}:{line[1] if line else len(data.splitlines())}"
        raise PolicyError(f"{place}: This is not valid TOML: {error}.", "Correct it.") from None
    lines = text.split("\n")
    tables: list[Any] = []
    for key, value in document.items():
        if key.lower() != "rule" or not isinstance(value, list):
            number = next(
                (at for at, line in enumerate(lines, 1) if re.match(rf"\W*{re.escape(key)}", line)), 1
            )
            raise PolicyError(f"{path}:{number}: {key!r} is not a rule.", "Begin each rule with [[rule]].")
        tables += value
    if len(tables) > limits.POLICY_RULES:
        raise PolicyError(f"{path} has more than {limits.POLICY_RULES:,} rules.", "Keep fewer rules.")
    starts = [at for at, line in enumerate(lines) if re.match(r"(?i)\s*\[\[\s*rule\s*\]\]", line)]
    if len(starts) != len(tables):
        starts = [0] * len(tables)
    rules: dict[str, dict[str, Any]] = {}
    for start, table in zip(starts, tables, strict=True):
        reader = _Reader()
        try:
            rule = reader.rule(table)
            if rule["id"] in rules:
                raise PolicyError(f"Two rules have the id {rule['id']!r}.", "Rename one.")
        except PolicyError as error:
            number = _line_of(reader.key, lines, start)
            raise PolicyError(f"{path}:{number}: {error.cause}", error.cure) from None
        rules[rule["id"]] = rule | {"line": start + 1}
    return list(rules.values())


def _line_of(key: str, lines: list[str], start: int) -> int:
    for at in range(start + 1, len(lines)):
        if lines[at].lstrip().startswith("[["):
            break
        if _spelling(lines[at].partition("=")[0].strip()) == key:
            return at + 1
    return start + 1


def _spelling(key: str) -> str:
    return key.lower().replace("-", "_")


class _Reader:
    """Reads one rule, and remembers the key that it was at."""

    key = "id"

    def rule(self, table: object) -> dict[str, Any]:
        rule = self._typed(table)
        self.key = "action"
        rule["action"] = _choice("action", rule["action"], ACTIONS)
        self.key = "decider"
        if rule["action"] == "hold":
            rule["decider"] = _choice("decider", rule["decider"] or "person", DECIDERS)
        elif rule["decider"]:
            raise PolicyError("Only a hold has a decider.", 'Remove it, or set action = "hold".')
        self.key = "lifts"
        if rule["lifts"] and rule["action"] != "allow":
            raise PolicyError("Only an allow rule lifts others.", 'Remove `lifts`, or set action = "allow".')
        for key in ("effects", "unless"):
            self.key = key
            for effect in rule[key]:
                check_effect(effect)
        self.key = "when"
        rule["selects"] = any(rule[key] for key in _SELECTORS)
        if not rule["when"] and not rule["selects"]:
            raise PolicyError("The rule does not say when it applies.", f"Add when, {', '.join(_SELECTORS)}.")
        rule["when"] = rule["when"] and _condition(rule["when"])
        rule["commands"] = compile_commands(rule["commands"])
        rule["paths"] = {key: compile_paths(globs) for key in PATHS if (globs := rule.pop(key))}
        self.key = "id"
        if not re.fullmatch(r"[\w.:/-]{1,80}", rule["id"]):
            raise PolicyError(
                "The rule needs an id of up to 80 letters, digits and hyphens.", 'Add id = "its-name".'
            )
        return rule

    def _typed(self, table: object) -> dict[str, Any]:
        if not isinstance(table, dict):
            raise PolicyError("This is not a rule.", "Begin each rule with [[rule]].")
        rule: dict[str, Any] = dict.fromkeys(_TEXTS, "") | {key: [] for key in _LISTS} | {"exceptions": False}
        seen = set()
        for written, value in table.items():
            key = self.key = _spelling(written)
            if key not in rule:
                known = f"{nearest(key, rule)}Its keys are: {', '.join(rule)}."
                raise PolicyError(f"A rule has no key {written!r}.", known)
            if key in seen:
                raise PolicyError(f"The rule sets `{key}` twice, in two spellings.", "Keep one.")
            seen.add(key)
            if key == "exceptions":
                if not isinstance(value, bool):
                    raise PolicyError("`exceptions` must be true or false.", "Write it without quotes.")
                rule[key] = value
                continue
            items = value if key in _LISTS and isinstance(value, list) else [value]
            if not all(isinstance(item, str) and (item.strip() or key in _TEXTS) for item in items):
                raise PolicyError(
                    f"`{key}` must be {'a list of texts' if key in _LISTS else 'text'}.",
                    "Put each in quotes, and leave none empty.",
                )
            items = [item.strip() for item in items]
            rule[key] = items if key in _LISTS else items[0]
        return rule


def check_effect(name: str) -> None:
    if name not in EFFECTS:
        raise PolicyError(f"There is no effect {name!r}.", f"{nearest(name, EFFECTS)}See docs/rules.md.")


def _condition(source: str) -> bytes | str:
    """Compiled; or, on a Python without CEL, as it was written."""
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
