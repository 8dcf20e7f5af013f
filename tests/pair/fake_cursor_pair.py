"""A stand-in for cursor-pair 0.1.0, weaknesses included. It was written from a description of the protocol,
and shares no code with Outrider. The original itself has never been run here."""

import json
import os
import shutil
import subprocess
import sys
import time
from datetime import UTC, datetime
from pathlib import Path

ROLES = ("external", "cursor")


def now():
    return datetime.now(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def counter(path):
    text = path.read_text().strip() if path.exists() else ""
    return int(text) if text.isdigit() else 0


def compact(message):
    return json.dumps(message, ensure_ascii=False, separators=(",", ":"))


def git(channel, *args, env=None, check=True):
    done = subprocess.run(["git", *args], cwd=channel.parent.parent, env=env, capture_output=True)
    if check and done.returncode:
        sys.exit(f"error: {done.stderr.decode()}")
    return done.stdout.decode(errors="replace")


def snapshot(channel, role):
    index = channel.absolute() / f"{role}.index"
    index.unlink(missing_ok=True)
    env = {**os.environ, "GIT_INDEX_FILE": str(index)}
    git(channel, "add", "-A", "--", ".", env=env)
    return git(channel, "write-tree", env=env)


def new():
    name = next(str(n) for n in range(1, 999) if not Path(f".cursor-pair/{n}").exists())
    channel = Path(".cursor-pair", name)
    channel.mkdir(parents=True)
    about = {"version": 1, "id": name, "createdAt": now()}
    (channel / "channel.json").write_text(json.dumps(about, indent=2) + "\n")
    if Path(".git").is_dir():
        with open(".git/info/exclude", "a") as exclude:
            exclude.write(".cursor-pair/\n")
    for role in ROLES:
        (channel / f"to-{role}.jsonl").touch()
        (channel / f"to-{role}.seq").write_text("0")
        (channel / f"{role}.offset").write_text("0")
        (channel / f"{role}.baseline").write_text(snapshot(channel, role))
    print(f"./{channel}")


def send(channel, role, **fields):
    to = "cursor" if role == "external" else "external"
    seq = counter(channel / f"to-{to}.seq") + 1
    (channel / f"to-{to}.seq").write_text(str(seq))
    fields = {key: value for key, value in fields.items() if value is not None}
    line = compact({"seq": seq, "ts": now(), "from": role, **fields})
    with open(channel / f"to-{to}.jsonl", "ab") as inbox:
        inbox.write(line.encode() + b"\n")
    print(line)


def unread(channel, role):
    rest = (channel / f"to-{role}.jsonl").read_bytes()[counter(channel / f"{role}.offset") :]
    return rest[: rest.rfind(b"\n") + 1].decode(errors="replace")


def listen(channel, role, timeout):
    deadline = time.monotonic() + float(timeout)
    while not (text := unread(channel, role)):
        if time.monotonic() >= deadline:
            print(f"# timeout after {timeout}s, no new messages")
            sys.exit(2)
        time.sleep(0.3)
    offset = channel / f"{role}.offset"
    offset.write_text(str(counter(offset) + len(text.encode())))
    for message in [json.loads(line) for line in text.split("\n") if line]:
        print(compact(message))


def changes(channel, role):
    baseline = channel / f"{role}.baseline"
    tree = snapshot(channel, role)
    old = baseline.read_text() if baseline.exists() else tree
    patch = "" if old == tree else git(channel, "diff", old.strip(), tree.strip())
    baseline.write_text(tree)
    print(patch or "# no changes\n", end="")


def draft(channel, files):
    for name in files:
        source = channel.parent.parent / name
        copy = channel / "draft" / name
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(source, copy) if source.exists() else copy.write_text("")
        print(copy)


def send_diff(channel):
    patch = ""
    for copy in sorted(path for path in (channel / "draft").rglob("*") if path.is_file()):
        name = copy.relative_to(channel / "draft")
        exists = (channel.parent.parent / name).exists()
        piece = git(
            channel, "diff", "--no-index", name if exists else os.devnull, copy.absolute(), check=False
        )
        head, marker, body = piece.partition("\n@@")
        rewritten = {
            "diff": f"diff --git a/{name} b/{name}",
            "---": f"--- a/{name}" if exists else "--- /dev/null",
            "+++": f"+++ b/{name}",
        }
        patch += (
            "\n".join(rewritten.get(line.split(" ")[0], line) for line in head.split("\n")) + marker + body
        )
    if not patch:
        sys.exit("error: nothing to send")
    send(channel, "external", type="diff", patch=patch)
    shutil.rmtree(channel / "draft")


def status(channel):
    counts = {
        role: {
            "total": (channel / f"to-{role}.jsonl").read_bytes().count(b"\n"),
            "unread": unread(channel, role).count("\n"),
        }
        for role in ROLES
    }
    print(json.dumps({"channel": sys.argv[2], "perRole": counts}, indent=2))


def main(command, path=".", *rest):
    channel = Path(path)
    flags = dict(zip(rest[::2], rest[1::2], strict=False))
    role = flags.get("--as")
    match command:
        case "new":
            new()
        case "send":
            patch = sys.stdin.read() if "--patch-file" in flags else None
            ref = json.loads(flags.get("--ref", "null"))
            send(
                channel,
                role,
                type=flags.get("--type", "chat"),
                text=flags.get("--text"),
                patch=patch,
                ref=ref,
            )
        case "listen":
            listen(channel, role, flags.get("--timeout", "480"))
        case "changes":
            changes(channel, role)
        case "draft":
            draft(channel, rest)
        case "send-diff":
            send_diff(channel)
        case "status":
            status(channel)


if __name__ == "__main__":
    main(*sys.argv[1:])
