"""Random turns, each with what the store must hold once it has been played."""

import random

from outrider.testing import delete, edit, fail, hang, read, refused, say, shell, think, wait_for
from tests.faults.harness import check_shape
from tests.support import files

WORDS = (
    "add",
    "the",
    "retry",
    "naïve",
    "两个",
    "🙂",
    '"quoted"',
    "a\\b",
    "line\n\n",
    "data:",
    "id:",
    "so",
    "so",
)
LAST_WORDS = "That is all.\n"


class Play:
    """It opens by saying its name, and waits somewhere for the file `gate`. Its files are its own."""

    def __init__(self, name, gate=None, status="completed", *, length=6, rng=None):
        self.name = name
        self.status = status
        self.steps = []
        self.facts = []
        self._files = {}
        self._rng = rng = rng or random.Random(name)
        self._say(f"{name}! ")
        moves = [self._talk, self._talk, self._think, self._edit, self._edit, self._shell, self._other]
        for move in rng.choices(moves, k=length):
            move()
        if gate:
            self.steps.insert(rng.randint(1, len(self.steps)), wait_for(gate))
        self._say(LAST_WORDS)
        self.steps += {"completed": [], "failed": [fail("it fell over")], "cancelled": [hang()]}[status]

    def check(self, run, prompt):
        result = run.wait(60)
        events = list(run.events())
        assert result.status == self.status, result.error
        assert facts(events) == self.facts
        check_shape(events, prompt, self.status)
        assert files(result) == [(path, "A", lines, 0) for path, lines in sorted(self._files.items())]
        assert not [note for note in result.notes if "may be missing" in note]

    def check_prefix(self, run):
        """For a run that was cut short. A call that was open then is closed as failed."""
        found = facts(run.events())
        if found and found[-1][:2] == ("tool_result", "failed"):
            found.pop()
        if found:
            *whole, last = found
            assert whole == self.facts[: len(whole)]
            expected = self.facts[len(whole)]
            assert last[0] == expected[0]
            assert expected[1].startswith(last[1])

    def _words(self):
        return " ".join(self._rng.choices(WORDS, k=self._rng.randint(1, 30))) + ". "

    def _say(self, text, delay_s=0):
        self.steps.append(say(text, delay_s))
        _extend(self.facts, "content", text)

    def _talk(self):
        self._say(self._words(), self._rng.choice((0, 0.003)))

    def _think(self):
        text = self._words()
        self.steps.append(think(text))
        _extend(self.facts, "reasoning", text)

    def _call(self, step, tool, status="ok", output=None):
        self.steps.append(step)
        self.facts += [("tool_use", tool), ("tool_result", status, output)]

    def _edit(self):
        path = f"{self.name}-{self._rng.randint(1, 2)}.txt"
        before = self._files.get(path, 0)
        added = self._rng.randint(1, 5)
        self._files[path] = before + added
        self._call(edit(path, "".join(f"line {n}\n" for n in range(before + added))), "edit")
        self.facts.append(("file_diff", path, "M" if before else "A", added, 0))

    def _shell(self):
        count = self._rng.choice((1, 3, 3000))
        output = "".join(f"{n + 1}\n" for n in range(count))
        self._call(shell(f"seq {count}"), "shell", output=output)

    def _other(self):
        if self._files and self._rng.random() < 0.5:
            path, _ = self._files.popitem()
            self._call(delete(path), "delete")
            self.facts.append(("file_diff", path, "D"))
        elif self._rng.random() < 0.5:
            self._call(read("calc.py"), "read")
        else:
            self._call(refused("make deploy"), "shell", "refused")


def facts(events):
    """What the agent did, in order, however its text was cut into events."""
    found = []
    tools = {}
    for event in events:
        match event["kind"]:
            case "content" | "reasoning" as kind:
                _extend(found, kind, event["text"])
            case "tool_use":
                tools[event["id"]] = event["tool"]
                found.append(("tool_use", event["tool"]))
            case "tool_result":
                ran = (tools[event["id"]], event["status"]) == ("shell", "ok")
                found.append(("tool_result", event["status"], event["output"] if ran else None))
            case "file_diff" if event["status"] == "D":  # ACP does not tell what a deleted file held.
                found.append(("file_diff", event["path"], "D"))
            case "file_diff":
                found.append(tuple(event[key] for key in ("kind", "path", "status", "added", "removed")))
    return found


def _extend(found, kind, text):
    if found and found[-1][0] == kind:
        text = found.pop()[1] + text
    found.append((kind, text))
