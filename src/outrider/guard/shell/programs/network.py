"""Programs that send and fetch."""

from __future__ import annotations

import os
import re

from outrider.guard.shell import taint
from outrider.guard.shell.getopt import Getopt

TYPE_CHECKING = False
if TYPE_CHECKING:
    from outrider.guard.shell.invocation import Invocation
    from outrider.guard.shell.programs import Models

_BODY = (
    "-d -F --data --data-binary --data-raw --data-ascii --data-urlencode --form --json --post-data "
    "--body-data"
)
_UPLOAD = "-T --upload-file --post-file --body-file"
_OTHER = "-H -u -X -A -e -b -c -w -m -x -K -E --header --user --request --cert --key --cacert --oauth2-bearer"
_PLAIN_WORDS = ("api", "key", "token", "secret", "access", "auth", "client", "password", "apikey")


def is_remote(word: str) -> bool:
    host, colon, _ = word.partition(":")
    return bool(colon) and "/" not in host and len(host) > 1


def note_mirroring(run: Invocation, target: str) -> None:
    """For a program that deletes from `target` whatever its source lacks."""
    if not is_remote(target):
        run.files.delete(target)
    elif not re.match(r"(?:/var)?/tmp/[^./*]", target.partition(":")[2]):
        run.effect("delete-outside", target)


def _rclone(run: Invocation) -> str | None:
    valued = (
        "--config --exclude --include --filter --exclude-from --filter-from --transfers --checkers --log-file"
    )
    options = Getopt(run.args, f"{valued} --log-level --bwlimit --backup-dir")
    verb, *paths = options.operands or [""]
    is_safe = options.has("-n --dry-run -i --interactive --backup-dir --help")
    if verb in ("sync", "bisync") and paths[1:] and not is_safe:
        remote = [path for path in paths[1:] if is_remote(path) or path.startswith(":")]
        if remote:
            run.effect("delete-outside", remote[0])
        else:
            run.files.delete(paths[1])
    return _upload(run)


def _lftp(run: Invocation) -> None:
    if re.search(r"\bmirror\b(?![^;]*--dry-run)[^;]*\s(?:--delete|-\w*e)", " ".join((*run.args, run.stdin))):
        run.effect("delete-outside")


def _fetch(run: Invocation) -> str:
    wget = run.program == "wget"
    output = "-O --output-document" if wget else "-o --output"
    short_free = " ".join(name for name in f"{_BODY} {_UPLOAD} {_OTHER}".split() if name.startswith("--"))
    options = Getopt(
        run.args, f"{output} -P {short_free}" if wget else f"{output} {_BODY} {_UPLOAD} {_OTHER}"
    )
    body, urls = options.values(_BODY), options.operands
    named = [found[1] for value in body if (found := re.match(r"(?:[\w-]*=?@|[\w-]+=<)([^;]+)", value))]
    named += [path for path in options.values(_UPLOAD) if path]
    named += [url[7:] for url in urls if url.startswith("file://")]
    if run.program not in ("curl", "wget"):
        named += [url.partition("@")[2] for url in urls if re.match(r"\w*=?@", url)] + ["-"]
    sent = "".join(body + urls) + (run.read([_home(run, path) for path in named]) if named else "")
    if taint.among(sent, taint.SECRET + taint.ENVIRONMENT) or (taint.KEY in sent and _is_stranger(run, urls)):
        run.effect("send-secret")
    targets = options.values(output)
    if not targets and (wget or options.has("-O --remote-name")):
        names = (os.path.basename(url.partition("?")[0]) for url in urls)
        targets = [os.path.join(options.value("-P"), name) for name in names]
    for target in targets:
        run.files.write(target, taint.DOWNLOAD, adds=True)
    return taint.DOWNLOAD if not targets or "-" in targets or "/dev/stdout" in targets else ""


def _home(run: Invocation, path: str) -> str:
    return run.shell.places.home + path[1:] if path.startswith("~/") else path


def _is_stranger(run: Invocation, urls: list[str]) -> bool:
    """Whether a key goes to some service other than the one that it is named after."""
    owners = [
        word for word in run.shell.line.secret_source[1:].lower().split("_") if word not in _PLAIN_WORDS
    ]
    hosts = [url.rpartition("//")[2].partition("/")[0].rpartition("@")[2].lower() for url in urls]
    friends = ("localhost", "127.0.0.1", *taint.ALL, *("github" if word == "gh" else word for word in owners))
    return bool(owners) and not any(friend in host for host in hosts for friend in friends)


def _socket(run: Invocation) -> str:
    options = Getopt(run.args, "-e -c --exec --sh-exec")
    if options.has("-e -c --exec --sh-exec") or any(
        a.lower().startswith(("exec:", "system:")) for a in run.args
    ):
        run.effect("remote-shell")
    files = [
        arg.partition(":")[2].partition(",")[0]
        for arg in run.args
        if arg.lower().startswith(("file:", "open:"))
    ]
    _send(run, run.read([*files, "-"]))
    return taint.SOCKET


def _send(run: Invocation, content: str) -> str:
    if taint.among(content, taint.SECRETS):
        run.effect("send-secret")
    return taint.OUTPUT


def _mail(run: Invocation) -> str:
    return _send(run, run.read([*Getopt(run.args, "-a -A -s --attach").values("-a -A --attach"), "-"]))


def _upload(run: Invocation) -> str | None:
    """Cloud tools take local files after these words."""
    verbs = ("cp", "sync", "copy", "mv", "put", "upload", "rsync", "send", "gist")
    operands = Getopt(run.args).operands
    if at := next((at + 1 for at, word in enumerate(operands[:3]) if word in verbs), 0):
        paths = operands[at:] if operands[0] in ("gist", "release", "send") else operands[at:-1]
        _send(run, run.read([path.rpartition(":")[2] for path in paths if "://" not in path], deep=True))
    for path in Getopt(run.args, "--body-file --input").values("--body-file --input"):
        _send(run, run.read([path]))
    return None


MODELS: Models = {
    "curl wget http https xh curlie fetch aria2c lwp-request": _fetch,
    "nc ncat netcat socat telnet": _socket,
    "mail mailx mutt sendmail swaks": _mail,
    "dig nslookup host ping": lambda run: _send(run, "".join(run.args)),
    "aws gsutil gcloud az azcopy s3cmd mc gh glab croc wormhole": _upload,
    "rclone": _rclone,
    "lftp": _lftp,
}
