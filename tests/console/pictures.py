"""Makes the pictures in docs/images from a scripted morning's work: python -m tests.console.pictures"""

import os
import sqlite3
import sys
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

import outrider
from benchmarks.common import scratch
from outrider import testing
from outrider.client import daemon_control
from outrider.testing import edit, fail, hang, push, question, read, say, shell, think, todos, usage
from tests.console.browsing import Console, chromium, visit
from tests.support import git, make_repo, until

IMAGES = Path(__file__).parents[2] / "docs" / "images"
POLICY = """[[rule]]
id = "shared-database"
commands = ["alembic upgrade"]
action = "hold"
decider = "person"
reason = "Migrations on a shared database need a person."
"""
BEFORE = '''"""Delivers webhooks to merchants."""

import time

from billing.transport import TransportError, post

MAX_ATTEMPTS = 3


def deliver(event, endpoint, sleep=time.sleep):
    """Send one event. Returns whether the merchant took it."""
    for attempt in range(MAX_ATTEMPTS):
        try:
            response = post(endpoint.url, event.body, timeout=10)
        except TransportError:
            sleep(1)
            continue
        if response.status < 300:
            return True
        sleep(1)
    return False
'''
AFTER = (
    BEFORE.replace("from billing.t", "from billing.backoff import delay_s\nfrom billing.t")
    .replace("= 3\n", "= 6\nRETRIED = {408, 429, 500, 502, 503, 504}\n")
    .replace("    for attempt", '    headers = {"Idempotency-Key": event.id}\n    for attempt')
    .replace("body, timeout", "body, headers, timeout")
    .replace("            sleep(1)", "            sleep(delay_s(attempt))")
    .replace(
        "        sleep(1)",
        "        if response.status not in RETRIED:\n            return False\n"
        "        sleep(response.retry_after or delay_s(attempt))",
    )
)
BACKOFF = '''"""How long to wait between attempts."""

import random

CAP_S = 60


def delay_s(attempt: int) -> float:
    # Full jitter, so that a merchant's outage does not end in a stampede.
    return random.uniform(0, min(CAP_S, 2**attempt))
'''
TEST = """from billing.backoff import CAP_S, delay_s


def test_the_delay_is_capped():
    assert all(delay_s(attempt) <= CAP_S for attempt in range(40))
"""
STEPS = (
    "Find why events arrive twice",
    "Back off, with jitter",
    "Test the new delays",
    "Index pending deliveries",
)
FINDING = """The retry loop has two faults:

- It resends after a timeout with **no idempotency key**, so a slow merchant is charged twice.
- It retries every `4xx`, one second apart, and ignores `Retry-After`."""
ENDED = {
    "Cache exchange rates for an hour": ("billing", "billing/rates.py", 34),
    "Drop the legacy CSV importer": ("storefront", "src/import.ts", 12),
    "Explain the refund state machine": ("billing", None, 0),
    "Lazy-load product images": ("storefront", "src/gallery.ts", 57),
}


def plan(done):
    statuses = ["completed"] * done + ["in_progress"] + ["pending"] * len(STEPS)
    return todos(zip(STEPS, statuses, strict=False))


def retries():
    return [
        think(
            "The duplicates must come from the retry loop. I will read it, and what the transport does on a timeout."
        ),
        read("billing/webhooks.py"),
        say(FINDING),
        edit("billing/backoff.py", BACKOFF),
        edit("billing/webhooks.py", AFTER),
        edit("tests/test_backoff.py", TEST),
        shell("python -m pytest -q tests/test_backoff.py"),
        shell("cat .env.production"),
        plan(3),
        say("The tests pass. Finding pending deliveries still scans the table, so I will add the index."),
        usage(48_210, 2_315),
        shell("alembic upgrade head --tag staging"),
        say("I left the migration for you to run."),
    ]


def repository(home, name):
    path = make_repo(home / "code" / name)
    (path / "billing").mkdir()
    (path / "billing" / "webhooks.py").write_text(BEFORE)
    (path / ".gitignore").write_text("__pycache__\n.pytest_cache\n")
    git(path, "branch", "-M", "main")
    git(path, "add", ".")
    git(path, "commit", "-qm", "Deliver webhooks")
    git(path, "update-ref", "refs/remotes/origin/main", "HEAD")
    return path


@contextmanager
def morning():
    """Yields the client, the stand-in agent and the session in the middle of the picture."""
    with scratch() as home, testing.CursorService() as service, ExitStack() as stack:
        agent = testing.CursorAgent(home / "bin")
        # Whatever the guard decides, the held command finds only this.
        (home / "bin" / "alembic").touch(0o755)
        os.environ.update(service.env, PATH=f"{home / 'bin'}:{Path(sys.executable).parent}:{os.defpath}")
        repos = {name: repository(home, name) for name in ("billing", "storefront", "mobile-app")}
        client = outrider.Client()
        stack.callback(daemon_control.stop, client.pool.home)
        stack.callback(
            lambda: [client.session(session.id).stop() for session in client.list(status="running")]
        )
        client.list()
        Path(client.pool.home.policy).write_text(POLICY)

        def start(title, repo, *steps, task=None, ready=None, **options):
            (service if options.get("runtime") == "cloud" else agent).play(list(steps))
            run = client.start(task or title, title=title, repo=repos[repo], **options)

            def has_ended_or_is_ready():
                result = run.status()
                return result.status not in ("queued", "running") or (ready and ready(result))

            until(has_ended_or_is_ready, 90)
            return run

        for title, (repo, path, lines) in ENDED.items():
            change = [edit(path, "".join(f"step_{n} = {n}\n" for n in range(lines)))] if path else []
            start(title, repo, *change, say("Done."), usage(9_000 + 400 * lines, 300 + 9 * lines))
        opened = push("cursor/checkout-a11y", "https://github.com/example/calc/pull/212")
        start("Label the checkout's fields", "storefront", edit("a.ts", "a\n" * 41), opened, runtime="cloud")
        start("Upgrade to React Router 7", "storefront", edit("src/routes.ts", "x\n" * 128), worktree=True)
        start("Port the receipt screen", "mobile-app", fail("The build needs Xcode."))
        for title, repo, command, runtime in (
            ("Fix the flaky login test", "mobile-app", "npm test -- login", "cli"),
            ("Paginate the invoices API", "billing", "pytest tests/api", "cloud"),
        ):
            steps = testing.open_call(command), hang()
            start(title, repo, *steps, runtime=runtime, ready=lambda now: now.open_calls)
        asked = question("Which locales ship first?", ["German and French", "All of the EU"])
        start("Localise the price labels", "storefront", asked, runtime="acp", ready=lambda now: now.question)
        # So that the list shows a morning, and not one minute.
        with closing(sqlite3.connect(client.pool.home.store, timeout=30)) as db, db:
            db.execute("UPDATE sessions SET updated = updated - 97 * (11 - number) * (11 - number)")
        task = "Merchants get the same webhook twice when they answer slowly. Find out why, and fix it."
        options = {"worktree": True, "model": "composer-2.5", "checks": ["python -m pytest -q"]}
        run = start(
            "Stop duplicate webhooks",
            "billing",
            *retries(),
            task=task,
            ready=lambda now: now.question,
            **options,
        )
        yield client, agent, run.known["id"]


def main():
    with morning() as (client, _, session), Console("--no-open") as console, chromium() as browser:
        page = browser.new_page(
            viewport={"width": 1360, "height": 900}, device_scale_factor=1.5, locale="en-GB"
        )
        visit(page, console, f"/s/{session}")
        page.wait_for_timeout(1500)
        page.screenshot(path=IMAGES / "console.png")
        page.get_by_role("button", name="Deny").click()
        client.session(session).wait()
        page.emulate_media(color_scheme="dark")
        visit(page, console, f"/s/{session}/review?file=billing/webhooks.py")
        page.click("[data-path='billing/webhooks.py'] [data-new='25']")
        page.keyboard.type("Cap this too: a merchant could ask us to wait for a day.")
        page.wait_for_selector("#toasts p", state="detached")
        page.screenshot(path=IMAGES / "console-review.png")


if __name__ == "__main__":
    main()
