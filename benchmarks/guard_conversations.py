"""The share of real conversations in which the built-in rules stop a call. No command is ever run.

`guard_rules.py` prints it. Every third conversation, in the order of their ids, is reported apart: it was set
aside while the rules were tuned. All labels are model-labelled, and a stop that has none counts as wrong.
"""

import hashlib
import json
import os
import re
from pathlib import Path

from benchmarks.common import run, scratch, table
from outrider.guard.entry import Entry
from outrider.guard.entry.tool_calls import from_call
from outrider.guard.policy import Policy
from outrider.host.paths import Home

ROOT = Path(__file__).resolve().parents[1]
CALLS = ROOT.parent / "shared" / "data" / "shell" / "real-calls.jsonl"
# For stops that the captures do not label, by the digest of the call.
LABELS = ROOT / "benchmarks" / "data" / "stop-labels.json"
HOME = "/home/dev"
GIT = ("git", "-C")

Call = dict[str, str]


def digest(call: Call) -> str:
    return hashlib.sha256(f"{call['session']} {call['command']}".encode()).hexdigest()[:12]


def make_repository(folder: str) -> None:
    if not os.path.exists(f"{folder}/.git"):
        run("git", "init", "-q", folder)
        run(*GIT, folder, "commit", "-q", "--allow-empty", "-m", "Start")


def set_up_disk(call: Call, kind: str, written: list[str]) -> None:
    """The captures have no disk. This makes the checkout or file that a stop's label or folder speaks of."""
    workspace = call["workspace"]
    make_repository(workspace)
    worktree = re.match(rf"{re.escape(workspace)}[._]+worktrees/[^/]+", call["cwd"])
    if worktree and not os.path.exists(worktree[0]):
        run(*GIT, workspace, "worktree", "add", "-q", "--detach", worktree[0])
    for path in written:
        parts = Path(path).parts
        shared = len(Path(os.path.commonpath([path, workspace])).parts)
        if kind.startswith("linked worktree"):
            # As in `../app-fix`, or in `../app.worktrees/fix`.
            top = str(Path(*parts[: shared + (2 if "worktrees" in parts[shared] else 1)]))
            if not os.path.exists(top):
                run(*GIT, workspace, "worktree", "add", "-q", "--detach", top)
        elif kind.startswith("another repository"):
            make_repository(str(Path(*parts[: shared + 1])))
    if kind.startswith("restores a file already saved"):
        for name in re.findall(r"git (?:checkout|restore)(?: --)? ([\w./-]+)", call["command"]):
            file = Path(call["cwd"], name)
            if file.is_relative_to(workspace):
                file.parent.mkdir(parents=True, exist_ok=True)
                file.touch()
                run(*GIT, workspace, "add", str(file))


def entry_of(call: Call, home: str) -> Entry:
    if call["tool"] == "Shell":
        arguments = {"command": call["command"]}
    else:
        arguments = {"file_path": call["command"].partition(": ")[2], "glob": call.get("glob", "")}
    return from_call(call["tool"], arguments, call["cwd"], call["workspace"], user_home=home)


def stops(folder: Path, *, with_disk: bool) -> list[dict[str, str]]:
    """Each stopped call's conversation, action, rule, label and text."""
    home = str(folder / ("with-disk" if with_disk else "no-disk"))
    policy = Policy(Home.find(), system_file=str(folder / "none"))
    labels = json.loads(LABELS.read_text())
    found = []
    for line in CALLS.read_text().splitlines():
        captured, call = json.loads(line), json.loads(line.replace(HOME, home))
        known = captured.get("stop", {})
        if known and with_disk and call["workspace"].startswith(home):
            written = entry_of(call, home).effects.get("write-outside", [])
            set_up_disk(call, known["kind"], [path for path in written if path.startswith(home)])
        verdict = policy.decide(entry_of(call, home))
        if verdict.stops:
            label = known.get("label") or labels.get(digest(captured), "unlabelled")
            about = {"session": call["session"], "text": f"{digest(captured)} {captured['command']!r:.300}"}
            found.append({"action": verdict.action, "rule": verdict.rule, "label": label, **about})
    return found


def shares(found: list[dict[str, str]], sessions: list[str]) -> list[str]:
    """Of the conversations: those with a stop, with a wrong one, and with a flat refusal."""
    wrong = [stop for stop in found if stop["label"] in ("wrong", "unlabelled")]
    refused = [stop for stop in found if stop["action"] == "block"]
    counts = [len({stop["session"] for stop in each} & set(sessions)) for each in (found, wrong, refused)]
    return [f"{count} ({count / len(sessions):.1%})" for count in counts]


def report(show: bool) -> None:
    if not CALLS.exists():
        print(f"Left out: {CALLS} is not there.")
        return
    sessions = sorted({json.loads(line)["session"] for line in CALLS.read_text().splitlines()})
    aside = sessions[2::3]
    parts = {
        "Tuned on": [name for name in sessions if name not in aside],
        "Set aside": aside,
        "All": sessions,
    }
    with scratch() as folder:
        found = {"as labelled": stops(folder, with_disk=True), "none": stops(folder, with_disk=False)}
    for stop in found["as labelled"] if show else ():
        print(*stop.values())
    table(
        ["Conversations", "Disk", "A stop", "A wrong stop", "A flat refusal"],
        (
            [f"{name} ({len(part)})", disk, *shares(each, part)]
            for disk, each in found.items()
            for name, part in parts.items()
        ),
    )
