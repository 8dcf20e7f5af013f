import json
import subprocess
import sys
import time
from pathlib import Path

import pytest

COMMANDS = {
    "ours": [str(Path(sys.executable).with_name("outrider")), "pair"],
    "original": [sys.executable, "-S", str(Path(__file__).with_name("fake_cursor_pair.py"))],
}


class Tool:
    """One of the two programs, run in `folder` on its first channel."""

    def __init__(self, name, folder):
        self.command = COMMANDS[name]
        self.folder = folder
        self.children = []

    @property
    def channel(self):
        return self.folder / ".cursor-pair" / "1"

    def bare(self, *words, code=0, stdin=b""):
        done = subprocess.run([*self.command, *words], cwd=self.folder, input=stdin, capture_output=True)
        self.stderr = done.stderr.decode()
        assert done.returncode == code, self.stderr
        assert "Traceback" not in self.stderr
        return done.stdout.decode(errors="surrogateescape")

    def __call__(self, command, *words, **options):
        return self.bare(command, ".cursor-pair/1", *words, **options)

    def refuses(self, *words, **options):
        assert self(*words, code=1, **options) == ""
        assert self.stderr.startswith("error: ")
        return self.stderr

    def start(self, command, *words, stdout=subprocess.PIPE):
        words = [*self.command, command, ".cursor-pair/1", *words]
        self.children.append(subprocess.Popen(words, cwd=self.folder, stdout=stdout, stderr=subprocess.PIPE))
        return self.children[-1]

    def start_listening(self, role, *words):
        folder = self.channel / "outrider" / f"{role}.listeners"
        child = self.start("listen", "--as", role, "--timeout", "60", *words)
        while not list(folder.glob(f"*-{child.pid}")):
            assert child.poll() is None
            time.sleep(0.01)
        return child

    def say(self, text, role="external"):
        return json.loads(self("send", "--as", role, "--text", text))

    def hear(self, role="cursor"):
        return self.messages(self("listen", "--as", role, "--timeout", "0"))

    def answer(self, ref, kind="ack"):
        return json.loads(self("send", "--as", "cursor", "--type", kind, "--ref", str(ref)))

    def changes(self, *words):
        return self("changes", "--as", "external", *words)

    def edit(self, name, *replacements):
        """Draft a file, and replace text in the copy."""
        copy = self("draft", name).strip()
        for old, new in replacements:
            self.replace(copy, old, new)

    def replace(self, name, old, new):
        path = self.folder / name
        assert old.encode() in path.read_bytes()
        path.write_bytes(path.read_bytes().replace(old.encode(), new.encode(), 1))

    def send_diff(self, *words):
        """The patch, as the other side gets it."""
        self("send-diff", *words)
        return self.last_sent()["patch"]

    def last_sent(self):
        return self.messages((self.channel / "to-cursor.jsonl").read_bytes())[-1]

    def apply(self, patch):
        """What the editor's agent would do."""
        subprocess.run(
            ["git", "apply", "--whitespace=nowarn"], cwd=self.folder, input=patch.encode(), check=True
        )

    def sh(self, script):
        return subprocess.check_output(["sh", "-ec", script], cwd=self.folder, text=True)

    @staticmethod
    def messages(output):
        text = output.decode() if isinstance(output, bytes) else output
        return [json.loads(line) for line in text.split("\n")[:-1] if not line.startswith("#")]


@pytest.fixture
def tools(tmp_path):
    """Both programs, in a repository that has no channel yet."""
    folder = tmp_path / "my project"
    (folder / "src").mkdir(parents=True)
    (folder / "a.txt").write_text("".join(f"line {number}.\n" for number in range(1, 41)))
    (folder / "src" / "b.txt").write_text("one\ntwo\nthree\n")
    both = {name: Tool(name, folder) for name in COMMANDS}
    both["ours"].sh("git init -q; git add -A; git commit -qm start")
    yield both
    for child in (child for tool in both.values() for child in tool.children):
        with child:
            child.kill()


@pytest.fixture
def pair(tools):
    tools["ours"].bare("new")
    return tools["ours"]


@pytest.fixture
def original(tools):
    return tools["original"]
