"""The pipeline's limits from both sides, each in a process whose memory and CPU time are capped."""

import json
import os
import tempfile
import threading
from contextlib import contextmanager
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest

from outrider.core import limits
from outrider.host.paths import Home
from outrider.pipeline import answer_formats, github_actions, platforms
from outrider.pipeline.codeowners import CodeOwners
from outrider.pipeline.forge.github.client import GitHub
from outrider.pipeline.forge.http import DEFAULT_RETRIES, RetryPolicy
from outrider.pipeline.prompts import PROMPTS, Prompts
from outrider.pipeline.sanitize import inbound
from outrider.pipeline.sanitize.commit_rules import check_commit
from outrider.pipeline.sanitize.outbound import prose
from outrider.pipeline.settings import PipelineSettings
from outrider.pipeline.trace import report, state
from outrider.pipeline.trace.bare_repo import BareRepo
from tests.stress.caps import capped, from_both_sides
from tests.support import cli, git

MARKDOWN = "## Steps\n\n- Ask @ann about `@cache`, which fixes #1.\n\n```py\n@cache\n```\n\n"


def filled(unit, size):
    return (unit * (size // len(unit) + 1))[:size]


@contextmanager
def github_that_answers(answer, retry_policy=DEFAULT_RETRIES):
    """`answer` is given the request's number, and gives a status, headers and a body."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            server.asked += 1
            status, headers, body = answer(server.asked)
            self.send_response(status)
            for header in headers.items():
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.asked = 0
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        env = {"GITHUB_API_URL": f"http://127.0.0.1:{server.server_port}", "GH_TOKEN": "word"}
        yield GitHub(env, "a/b", retry_policy)
        server.shutdown()


def reply(size):
    label = json.dumps({"name": "bug", "id": 1, "color": "ff0000", "description": "Words. " * 30}).encode()
    body = b"[%b]" % b",".join([label] * (count := size // (len(label) + 1) - 1))
    with github_that_answers(lambda _: (200, {}, body.ljust(size))) as github:
        assert len(github.labels()) == count


def pages(count):
    def page(number):
        return (
            200,
            {"Link": f'<?page={number + 1}>; rel="next"'} if number < count else {},
            b'[{"name": "a"}]',
        )

    with github_that_answers(page) as github:
        assert len(github.labels()) == count


def pause(seconds):
    def limited(number):
        return (429, {"Retry-After": str(seconds)}, b"") if number == 1 else (200, {}, b"[]")

    with github_that_answers(limited, RetryPolicy(sleep=(slept := []).append)) as github:
        assert github.labels() == []
        assert slept == [seconds]


def committed(files):
    """A vault with one commit of these files, on an empty one."""
    bare_repo = BareRepo(os.path.join(tempfile.mkdtemp(dir=Path.home()), "vault.git"))
    empty = git(
        bare_repo.path, "commit-tree", "-m", "Empty", git(bare_repo.path, "write-tree").strip()
    ).strip()
    return bare_repo, commit_on(bare_repo, empty, files)


def commit_on(bare_repo, parent, files):
    folder = Path(tempfile.mkdtemp(dir=Path.home()))
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    git(bare_repo.path, "--work-tree", str(folder), "-c", "core.compression=0", "add", "-A")
    return git(
        bare_repo.path, "commit-tree", "-m", "Work", "-p", parent, git(bare_repo.path, "write-tree").strip()
    )[:-1]


def publish(files):
    bare_repo, commit = committed(files)
    assert len(check_commit(bare_repo.path, commit, [], PipelineSettings())) == len(files)


def patch(size):
    bare_repo, commit = committed({"a": (line := "value = compute(1)\n")})
    around = (
        len(git(bare_repo.path, "diff-tree", "-p", "--no-commit-id", commit))
        - len(f">{line}")
        + len(",200000")
    )
    lines, rest = divmod(size - around, len(line) + 1)
    publish({"a": "x" * rest + line * lines})


def blob(size):
    text = filled("A row of a large table of data, " * 30 + "\n", size - 1)
    bare_repo, base = committed({"data": text + "a"})
    assert check_commit(
        bare_repo.path, commit_on(bare_repo, base, {"data": text + "b"}), [], PipelineSettings()
    ) == ["data"]


def prompt(size):
    assert len(Prompts(*committed({f"{PROMPTS}/triage.md": "x" * size})).prompt("triage")) == size


def trace(flow="fix"):
    request = state.Request(flow=flow, subject="", since=datetime.now(UTC), key="a" * 12)
    return state.State(trace="a" * 12, request=request, stages={n: state.Stage() for n in state.STAGES[flow]})


def saved_state(size):
    kept, folder = trace(), tempfile.mkdtemp(dir=Path.home())
    kept.published.threads = [
        state.ThreadOutcome(str(n), "calc.py", n, "Words. " * 800) for n in range(10_000)
    ]
    state.save(folder, kept)
    kept.request.subject = "x" * (size - os.path.getsize(f"{folder}/{state.FILE}"))
    try:
        state.save(folder, kept)
    finally:
        assert state.load(folder).published == kept.published


def foreign_state(size):
    state.save(folder := tempfile.mkdtemp(dir=Path.home()), trace())
    path = Path(folder, state.FILE)
    path.write_bytes(path.read_bytes().ljust(size))
    state.load(folder)


REFUSED = {
    "reply": (limits.FORGE_REPLY_BYTES, reply, "over 67,108,864 bytes"),
    "pages": (limits.FORGE_PAGES, pages, "over 1,000 pages"),
    "pause": (900, pause, "pause of 15m"),
    "prose": (limits.MARKDOWN_CHARS, lambda n: prose(filled(MARKDOWN, n)), "past the limit"),
    "hint": (limits.MARKDOWN_CHARS, lambda n: inbound.hint(filled(MARKDOWN, n)), "a hint is past"),
    "files": (100, lambda n: publish({str(name): "x" for name in range(n)}), "max_files is 100"),
    "patch": (4 * limits.MIB, patch, "4,194,305 bytes, and max_patch_bytes"),
    "blob": (limits.PUBLISHED_BLOB_BYTES, blob, "over 104,857,600 bytes"),
    "prompt": (limits.SETTINGS_BYTES, prompt, "larger than 1 MiB"),
    "saved state": (limits.PIPELINE_STATE_BYTES, saved_state, "limit of 64 MiB"),
    "foreign state": (limits.PIPELINE_STATE_BYTES, foreign_state, "limit of 64 MiB"),
    "platforms": (256, lambda n: platforms.named(map(str, range(n))), "there can be 256"),
    "platform": (40, lambda n: platforms.named(["x" * n]), "up to 40"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_a_limit_is_reached_and_one_more_is_refused_with_a_cure(name):
    from_both_sides(*REFUSED[name])


@pytest.mark.parametrize("piece", ["> ", "- ", "[", "`a` ", "@", "fixes ", "1. a\n", "|-|\n", "<div>\n\n"])
def test_no_shape_of_markdown_is_slow_at_the_limit(piece):
    def check():
        assert prose(filled(piece, limits.MARKDOWN_CHARS - 6) + "\n\n@ann").endswith("@\u2060ann")

    capped(check)


def test_a_hint_is_whole_up_to_the_limit_and_cut_beyond():
    assert inbound.hint(whole := "x" * limits.HINT_CHARS) == whole
    assert inbound.hint(whole + "y") == whole[1:] + "…"


@pytest.mark.parametrize(
    ("most", "fields"),
    [
        (500, lambda n: {"findings": [{"path": "a", "line": 1, "body": "b"}] * n}),
        (50_000, lambda n: {"summary": "x" * n}),
    ],
)
def test_an_agent_is_told_the_size_that_its_answer_passed(most, fields):
    def parse(size):
        return answer_formats.parse(
            json.dumps({"verdict": "comment", "summary": "s"} | fields(size)), answer_formats.Review
        )

    assert parse(most).verdict == "comment"
    with pytest.raises(ValueError, match=f"length <= {most}"):
        parse(most + 1)


@pytest.mark.parametrize(("size", "owners"), [(2_999_999, ["@all"]), (3_000_000, [])])
def test_codeowners_counts_below_3_mb_as_on_github(size, owners):
    def check():
        rules = "".join(f"/services/service{n}/**/*.go @org/team{n}\n" for n in range(60_000))
        listed = CodeOwners.load({"CODEOWNERS": f"* @all\n{rules}".encode().ljust(size)}.get)
        assert listed.of(*(f"src/{n}.py" for n in range(100))) == owners

    capped(check)


def test_a_step_summary_fits_what_actions_takes(tmp_path, monkeypatch):
    def summary(threads):
        kept = trace()
        kept.published.threads = [state.ThreadOutcome("t", "é" * 200, n, "left open") for n in range(threads)]
        monkeypatch.setenv("GITHUB_STEP_SUMMARY", str(path := tmp_path / f"{threads}.md"))
        github_actions.add_summary(report.markdown(report.describe(Home.find(), kept)))
        return path.read_text()

    assert summary(2000).count("left open") == 2000
    assert len((long := summary(3000)).encode()) < limits.MIB
    assert long.endswith("left open |\n\n(Cut short to fit. The job's log has all of it.)\n\n")


def test_a_piped_task_is_taken_up_to_the_limit_in_any_script(repo):
    def run(size, code):
        words = "pipeline", "run", "-", "--dry-run", "--only", "prepare"
        return cli(*words, input="\ufeff" + "😀" * size, code=code).stderr

    assert "prepare: done" in run(limits.MARKDOWN_CHARS, 0)
    assert "past the limit of 500,000" in run(limits.MARKDOWN_CHARS + 1, 2)
