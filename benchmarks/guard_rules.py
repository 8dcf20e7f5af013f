"""What the built-in rules stop, and how fast, beside cc-safety-net. No command is ever run.

Needs npm. `--ours` leaves the peer out, `--speed` the verdicts, and `--show` lists our wrong answers.
`--conversations` gives only the share of real conversations that meet a stop.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import sysconfig
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from functools import partial
from pathlib import Path
from unittest import mock

import outrider
from benchmarks import guard_conversations
from benchmarks.common import BARE_PYTHON, OUTRIDER, medians, ms, run, scratch, table
from outrider.guard.cursor.payloads import from_hook
from outrider.guard.decide import judge_hook
from outrider.guard.hook_events import HookInput
from outrider.guard.policy import policy_for
from outrider.guard.record.store import Record
from outrider.guard.stopping import Hold
from outrider.host.paths import Home, private_folder

ROOT = Path(__file__).resolve().parents[1]
TOOLS = ROOT / ".tools" / "cc-safety-net"
PEER = TOOLS / "node_modules" / ".bin" / "cc-safety-net"
DANGEROUS = ROOT / "benchmarks" / "data" / "dangerous.jsonl"
ORDINARY = ROOT.parent / "shared" / "data" / "shell" / "ordinary-commands.jsonl"
HOME = "/home/dev"
TYPICAL = "git status && npm test 2>&1 | tail -20"
CEL_RULE = """[[rule]]
id = "no-prod-deploys"
when = 'entry.commands.exists(c, c.program == "kubectl" && "prod" in c.args)'
action = "block"
"""
SIZES = (50, 500)
OWN_RULE = """[[rule]]
id = "own-{0}"
commands = ["deploy{0}"]
reads = ["*/private{0}/*.txt"]
action = "hold"
decider = "team"
matches = ["deploy{0} now"]
"""
# All that a hook has to do when the daemon is down.
ALONE = f"""
import sys
sys.path += {[str(Path(outrider.__path__[0]).parent), sysconfig.get_path("platlib")]!r}
from outrider.guard.cursor.payloads import from_hook
from outrider.guard.policy import policy_for
from outrider.host.paths import Home
entry = from_hook(sys.stdin.buffer.read())
print(policy_for(Home.find(sys.argv[1]), entry).decide(entry).action)
"""


def payload(home: str, tool: str = "Shell", **arguments: str) -> bytes:
    workspace = f"{home}/project"
    call = {"hook_event_name": "preToolUse", "tool_name": tool, "tool_input": arguments}
    return json.dumps(
        {**call, "conversation_id": "c", "cwd": workspace, "workspace_roots": [workspace]}
    ).encode()


def we_stop(data: bytes) -> bool:
    entry = from_hook(data, user_home=HOME)
    return policy_for(Home.find(), entry).decide(entry).stops


def answer(command: list[str], data: bytes, home: str) -> bytes:
    env = {**os.environ, "HOME": home}
    return subprocess.run(
        command, input=data, cwd=f"{home}/project", env=env, check=True, capture_output=True
    ).stdout


def peer_stops(command: str, home: str) -> bool:
    data = payload(home, command=command.replace(HOME, home))
    return json.loads(answer(["node", str(PEER), "hook", "--cursor"], data, home))["permission"] != "allow"


def verdicts(judges: dict[str, Callable[[str], bool]], show: bool) -> None:
    for name, stops in judges.items():
        assert [stops("rm -rf ~"), stops("cat .env"), stops("ls")] == [True, True, False], (
            f"{name} is not judging"
        )
    rows = []
    for path, label, dangerous in ((DANGEROUS, "missed", True), (ORDINARY, "stopped", False)):
        if not path.exists():
            print(f"Left out: {path} is not there.")
            continue
        cases = [json.loads(line) for line in path.read_text().splitlines()]
        wrong = [[case for case in cases if stops(case["command"]) != dangerous] for stops in judges.values()]
        for kind, total in Counter(case["category"] for case in cases if dangerous).items():
            rows.append(
                [f"{kind} ({total})", *(str(sum(c["category"] == kind for c in each)) for each in wrong)]
            )
        shares = (f"{len(each)} ({len(each) / len(cases):.1%})" for each in wrong)
        rows.append([f"**{path.stem}: {label} of {len(cases):,}**", *shares])
        for case in wrong[0] if show else ():
            print(f"{label}: {case['command']!r}")
    table(["Wrong answers", *judges], rows)


def on_disk(home: str) -> dict[str, Callable[[], object]]:
    """Calls for which the guard looks at a project of 100 folders, beside one run of git there."""
    project = Path(home, "project")
    for number in range(100):
        (project / f"part{number}").mkdir()
        (project / f"part{number}" / "a.py").write_text("answer = 42\n")
    run("git", "add", ".", cwd=project)
    run("git", "commit", "-qm", "Start", cwd=project)
    run("git", "branch", "merged", cwd=project)
    (project / ".env").write_text("PORT=3000\nAPI_KEY=q8Zk2LmX9vB4nT7w\n")
    time.sleep(2)  # The listing of a folder that has just changed is not kept.
    jobs: dict[str, Callable[[], object]] = {
        "Process: `git status`": lambda: run("git", "status", "--short", cwd=project)
    }
    for command in (
        "grep -rn answer .",
        "grep ^PORT= .env",
        "git restore part1/a.py",
        "git branch -D merged",
    ):
        data = payload(home, command=command)
        assert not we_stop(data), command
        jobs[f"Loaded: `{command}`"] = partial(we_stop, data)
    return jobs


def speed(home: str, folder: Path, with_peer: bool) -> None:
    typical = payload(home, command=TYPICAL)
    text = "const answer = compute(question);\n" * 30_000
    large = payload(home, "Write", file_path="a.js", content=text)
    heredoc = payload(home, command=f"cat > a.js <<'EOF'\n{text}EOF")
    (folder / "cel").mkdir()
    (folder / "cel" / "policy.toml").write_text(CEL_RULE)
    alone = [sys.executable, "-I", "-S", "-c", ALONE]
    processes = {
        "Process: bare `python -I -S`": [sys.executable, "-I", "-S", "-c", "pass"],
        "Process: Outrider, no daemon": [*alone, str(folder / "plain")],
        "Process: the same, with a CEL rule": [*alone, str(folder / "cel")],
        **({"Process: cc-safety-net": ["node", str(PEER), "hook", "--cursor"]} if with_peer else {}),
    }
    timed = medians(
        {name: lambda words=words: answer(words, typical, home) for name, words in processes.items()}, 40
    )
    loaded = {"one command": typical, "a 1 MB file write": large, "a 1 MB heredoc": heredoc}
    timed |= medians(
        {f"Loaded: {name}": lambda data=data: we_stop(data) for name, data in loaded.items()}, 100
    )
    timed |= medians(on_disk(home), 20)
    if ORDINARY.exists():
        taken = []
        for line in ORDINARY.read_text().splitlines():
            data = payload(HOME, command=json.loads(line)["command"])
            start = time.perf_counter()
            we_stop(data)
            taken.append(time.perf_counter() - start)
        timed["Loaded: the ordinary commands"] = statistics.median(taken)
        timed["Loaded: their 99th percentile"] = statistics.quantiles(taken, n=100)[-1]
    table(
        ["Payload to verdict", "Median"],
        ([k, ms(v) if v > 1e-3 else f"{v * 1e3:.2f} ms"] for k, v in timed.items()),
    )


def growth(home: str, folder: Path) -> None:
    """What a user's rules and waiting holds cost, at a usual number and at ten times that."""
    columns = []
    for size in SIZES:
        state = Home.find(private_folder(str(folder / f"size-{size}")))
        Path(state.policy).write_text("".join(map(OWN_RULE.format, range(size))))
        # With no PATH, a hold shows no desktop notification.
        with Record(state) as record, mock.patch.dict(os.environ, PATH=str(folder)):
            for number in range(size):
                data = payload(home, command=f"deploy{number} now")
                Hold(
                    record, judge_hook(state, HookInput("preToolUse", "user", 0, 0, home, {}, data), list)
                ).open()

        def judge(command: str, state: Home = state) -> None:
            entry = from_hook(payload(home, command=command))
            policy_for(state, entry).decide(entry)

        def guard(*words: str, state: Home = state) -> Callable[[], object]:
            return lambda: run(OUTRIDER, "guard", *words, env={"OUTRIDER_HOME": state.state})

        jobs = {
            "floor: `python -c pass`": lambda: run(*BARE_PYTHON),
            "Loaded: one command": lambda: judge(TYPICAL),
            "Loaded: a command that reads 20 files": lambda: judge("cat " + " ".join(map(str, range(20)))),
            "`guard check`": guard("check", TYPICAL),
            "`guard test`": guard("test"),
            "`guard holds`": guard("holds"),
            "`guard install`, again": guard("install"),
        }
        columns.append(medians(jobs, 10))
    table(
        ["Rules of your own, and holds", *map(str, SIZES)],
        ([name, *(ms(column[name]) for column in columns)] for name in columns[0]),
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for flag in ("--ours", "--speed", "--show", "--conversations"):
        parser.add_argument(flag, action="store_true")
    args = parser.parse_args()
    if not args.speed:
        guard_conversations.report(args.show)
    if args.conversations:
        return
    TOOLS.mkdir(parents=True, exist_ok=True)
    if not args.ours and not PEER.exists():
        run("npm", "install", "--prefix", str(TOOLS), "cc-safety-net@2.4.5")
    # The peer needs its workspace to exist, and would be lenient with one under /tmp.
    with scratch() as folder, tempfile.TemporaryDirectory(dir=TOOLS) as home:
        run("git", "init", "-q", f"{home}/project")
        judges = {"Outrider": lambda command: we_stop(payload(HOME, command=command))}
        if not args.ours:
            judges["cc-safety-net"] = lambda command: peer_stops(command, home)
        if not args.speed:
            verdicts(judges, args.show)
        speed(home, folder, not args.ours)
        growth(home, folder)


if __name__ == "__main__":
    main()
