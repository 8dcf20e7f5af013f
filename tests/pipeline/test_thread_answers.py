"""What `fix` says that it did is what it did."""

import pytest

from outrider.testing import edit
from tests.pipeline.scripts import SUBTRACT, TIDY, WRONG, answer, choices, of, pipeline, writes

pytestmark = pytest.mark.usefixtures("checkout")

DESCRIPTION = "Closes #1. It gives b - a.\r\n\r\nThanks, @owner. <!-- kept -->"
EDITS = [{"old": "b - a.", "new": "a - b, and fixes #7."}]


@pytest.fixture
def number(forge):
    forge.add_issue("Subtract", "The first operand comes first.")
    forge.commit({"calc.py": WRONG, "notes.txt": "Far from any thread.\n"}, "work")
    number = forge.add_pull("work", body=DESCRIPTION)
    forge.add_threads(number, ("calc.py", 6, "Swap them, test it, and correct the description."))
    return number


def mended(edits=(), title=None, **mend):
    threads = [{"thread": 1, "files": [], "reply": "See above.", **mend}]
    return answer(commit_title="Swap", threads=threads, description_edits=list(edits), pull_title=title)


@pytest.mark.parametrize(
    "mend",
    [
        {"files": ["calc.py"], "met": "partly"},
        {"files": ["calc.py", "test_calc.py"], "met": "wholly"},
        {"files": ["calc.py"], "met": "wholly", "reworded": True},
    ],
)
def test_a_thread_that_is_partly_met_stays_open_and_says_so(forge, agent, number, mend):
    agent.play(choices("fix"), [edit("calc.py", SUBTRACT), *mended(**mend)], TIDY)
    report = pipeline("fix", number)
    (thread,) = forge.pull(number)["threads"]
    assert not thread["resolved"]
    assert thread["comments"][1]["body"].startswith(f"Partly fixed in {report['commit']}.")
    assert "1 partly fixed" in of(report, "push_fix")["detail"]


def test_a_question_is_answered_by_an_agent_that_has_the_ticket_and_the_whole_diff(forge, agent, number):
    agent.play(choices("answer"))
    report = pipeline("fix", number)
    assert report["threads"][0]["fate"] == "left open: answered"
    assert forge.pull(number)["threads"][0]["comments"][1]["body"].startswith("Reply 1.")
    (prompt,) = agent.prompts()
    assert f"#{number}, at {report['pr_url']}" in prompt
    assert "The first operand comes first." in prompt
    assert "+Far from any thread." in prompt


def test_the_description_is_changed_once_and_only_where_the_agent_says(forge, agent, number):
    wrong_place = mended([{"old": "no such words", "new": ""}], reworded=True)
    agent.play(choices("fix"), wrong_place, mended(EDITS, "Subtract b from a", reworded=True))
    forge.fault("addPullRequestReviewThreadReply", status=502, times=None)
    pipeline("fix", number, code=1)
    forge.clear_faults()

    assert pipeline("resume")["outcome"] == "done"

    pull = forge.pull(number)
    assert pull["body"] == "Closes #1. It gives a - b, and f\u2060ixes #7.\n\nThanks, @owner. <!-- kept -->"
    assert pull["title"] == "Subtract b from a"
    assert pull["threads"][0]["resolved"]


def test_a_description_that_a_person_edited_meanwhile_stays(forge, agent, number):
    agent.play(choices("fix"), mended(EDITS, reworded=True))
    pipeline("fix", number, "--only", "prepare")
    forge.rest("PATCH", f"/pulls/{number}", {"body": "My own words."})
    report = pipeline("resume")
    assert forge.pull(number)["body"] == "My own words."
    assert report["threads"][0]["fate"] == "left open: not fixed"


def test_a_dry_run_shows_the_new_description_and_writes_nothing(forge, agent, number):
    agent.play(choices("fix"), mended(EDITS, reworded=True))
    before = writes(forge)
    report = pipeline("fix", number, "--dry-run")
    assert "It gives a - b" in of(report, "push_fix")["preview"]
    assert writes(forge) == before
