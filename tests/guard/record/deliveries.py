"""Hook payloads for the record's tests, stored directly or sent through the real hook."""

import json
import shlex
import sqlite3
import subprocess
import uuid
from contextlib import closing

from outrider.guard.cursor.payloads import GATES, from_hook
from outrider.guard.launcher import write_launcher
from outrider.guard.policy import policy_for
from outrider.guard.record import Files
from outrider.guard.record.store import Record
from outrider.host.cursor.hook_command import USER, hook_command
from outrider.host.paths import Home

WORKSPACE = "/srv/example/project"


def payload(event, workspace=WORKSPACE, conversation="chat-1", **fields):
    common = {"conversation_id": conversation, "model": "composer", "cursor_version": "3.18.25"}
    return {"hook_event_name": event, "workspace_roots": [str(workspace)], **common, **fields}


def shell(command, **fields):
    named = {"tool_name": "Shell", "tool_input": {"command": command}, "tool_use_id": str(uuid.uuid4())}
    return payload("preToolUse", **named | fields)


def store(*payloads, **details):
    """Judged by the real rules. Returns their ids."""
    with Record(Home.find()) as record:
        ids = []
        for payload in payloads:
            entry = from_hook(payload)
            verdict = policy_for(record.home, entry).decide(entry) if entry.event in GATES else None
            ids.append(record.add(payload, entry, verdict, **details))
            assert not record.last_error
        return ids


def chat(prompt, reply, command="ls", **about):
    return (
        payload("beforeSubmitPrompt", prompt=prompt, **about),
        shell(command, **about),
        payload("beforeShellExecution", command=command, **about),
        payload("afterAgentResponse", text=reply, **about),
        payload("stop", status="completed", **about),
    )


def start_hook(fields):
    home = Home.find()
    write_launcher(home, refresh=False)
    words = shlex.split(hook_command(home, fields["hook_event_name"], USER))
    process = subprocess.Popen(words, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    return process, json.dumps(fields).encode()


def hook(fields):
    process, data = start_hook(fields)
    return json.loads(process.communicate(data)[0])


def sql(script):
    with closing(sqlite3.connect(Files(Home.find()).database)) as db:
        db.executescript(script)
