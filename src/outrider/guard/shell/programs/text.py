"""Programs that show or transform what is in files."""

from __future__ import annotations

import re

from outrider.guard.shell import grep_arguments, taint
from outrider.guard.shell.getopt import Getopt, table
from outrider.guard.shell.programs.processes import names_many

TYPE_CHECKING = False
if TYPE_CHECKING:
    from outrider.guard.shell.invocation import Invocation
    from outrider.guard.shell.programs import Models

# Every operand is a file that is shown. With each, its options that take a value.
_VIEWERS = table(
    {
        "cat tac less more most bat batcat pv nl strings od hexdump hd fold fmt expand unexpand pr": "",
        "zcat bzcat xzcat zless column paste join comm diff sdiff diff3 colordiff delta difft cmp": "",
        "view nano emacs code cursor open xdg-open pbcopy xclip xsel wl-copy": "",
        "uniq envsubst dos2unix look sqlformat xmllint plutil glow uuencode split": "",
        "head tail": "-n -c",
        "cut": "-d -f -c -b",
        "sort shuf": "-k -t -o --output",
        "iconv": "-f -t -o --output",
    }
)
_PASS_THROUGH = ("cat", "pv", "sort", "uniq", "envsubst")


def _derived(content: str) -> str:
    return taint.among(content) or taint.OUTPUT


def _some_of(content: str) -> str:
    """Some of the lines. Where they stood for every file of a folder, they no longer do."""
    return content.replace("*\n", taint.OUTPUT + "\n") or taint.OUTPUT


def _view(run: Invocation) -> str:
    options = Getopt(run.args, _VIEWERS[run.program])
    content = run.read(options.operands)
    if run.program == "cut":
        content = _filtered(run, content)
    if run.program == "head":
        content = content.replace(taint.EVERY, taint.OUTPUT)
    if run.program in ("sort", "shuf", "iconv"):
        run.files.write(options.value("-o --output"), _derived(content))
    if run.program in ("head", "tail"):
        return _some_of(content)
    return content if run.program in _PASS_THROUGH else _derived(content)


def _grep(run: Invocation) -> str:
    call = grep_arguments.Grep(run.program, run.args)
    if not call.prints_lines:
        return "\n".join(f"{path}/{taint.OUTPUT}" for path in call.paths) or taint.OUTPUT
    pattern = "|".join(call.patterns)
    names = [name for name in call.globs if not name.startswith("!")]
    paths = call.paths + names + call.options.values("-f --file")
    content = _filtered(run, run.read(paths, deep=taint.seeks_secret(pattern)))
    call.note_leaks(run)
    return _some_of(content if call.is_inverted else _narrowed(content, pattern))


def _filtered(run: Invocation, content: str) -> str:
    """Without its secrets, if the program lets through only names and plain settings."""
    if not taint.among(content, taint.ENVIRONMENT + taint.SECRET):
        return content
    from outrider.guard.shell import text_filters

    # A credential may be printed in any form, so a line that names a plain setting may hold it too.
    chooses_lines = run.program in grep_arguments.PROGRAMS and "-o" not in "".join(run.args)
    if text_filters.applied(run, None) != [] or (chooses_lines and taint.SECRET in content):
        return content
    return taint.OUTPUT


def _narrowed(content: str, pattern: str) -> str:
    """A list of every process is that no longer, once a particular name has been picked from it."""
    if taint.EVERY in content and not names_many(pattern):
        return content.replace(taint.EVERY, taint.OUTPUT)
    return content


def _outrider(run: Invocation) -> str | None:
    if run.args[:2] != ["guard", "mask"]:
        return None
    places = run.shell.places
    first = len(places.reads)
    run.read(Getopt(run.args[2:]).operands)
    places.harmless_reads.update(range(first, len(places.reads)))
    return taint.OUTPUT


def _sed(run: Invocation) -> str:
    args = [arg[:2] if arg.startswith("-i") else arg for arg in run.args if arg]
    options = Getopt(args, "-e -f --expression --file")
    paths = options.operands[0 if options.has("-e -f --expression --file") else 1 :]
    if options.has("-i --in-place"):
        for path in paths:
            run.files.write(path, _derived(run.files.content(path)))
            _note_substitutions(run, path, options.values("-e --expression") or options.operands[:1])
        return ""
    return _derived(_filtered(run, run.read(paths))).replace(taint.FILE, taint.OUTPUT)


def _note_substitutions(run: Invocation, word: str, scripts: list[str]) -> None:
    """Each `s/old/new/` is read as plain text. Where that is wrong, the edit is not known as the agent's."""
    places = run.shell.places
    for script in scripts if not run.shell.remote else ():
        if parts := re.fullmatch(r"s([/|#])((?:\\.|[^\\])+?)\1((?:\\.|[^\\])*?)\1(g?)", script[:500]):
            old, new = (re.sub(r"\\(.)", r"\1", text) for text in (parts[2], parts[3]))
            path = places.real(run.files.path(word))
            places.entry.substituted.setdefault(path, []).append((old, new, bool(parts[4])))


def _awk(run: Invocation) -> str:
    options = Getopt(run.args, "-F -v -f -i")
    code = "" if options.has("-f") else "".join(options.operands[:1])
    paths = [path for path in options.operands[0 if options.has("-f") else 1 :] if "=" not in path]
    for command in re.findall(r'(?:system\s*\(|\|)\s*"((?:[^"\\]|\\.)*+)"', code):
        run.follow(command.replace('\\"', '"') + taint.OUTPUT * command.endswith(" "))
    for path in paths if options.value("-i") == "inplace" else ():
        run.files.write(path)
    content = run.read(paths)
    if "in ENVIRON" in code:
        return run.secret(taint.ENVIRONMENT)
    if chosen := re.search(r'/([^/]+)/|== *"([^"]+)"', code):
        content = _narrowed(content, chosen[1] or chosen[2])
    return taint.OUTPUT + taint.among(_filtered(run, content))


def _jq(run: Invocation) -> str:
    pairs = {at + n for at, arg in enumerate(run.args) if arg in ("--arg", "--argjson") for n in (1, 2)}
    args = [arg for at, arg in enumerate(run.args) if at not in pairs]
    options = Getopt(args, "--indent")
    code, *paths = [arg for arg in options.operands if arg not in ("e", "eval")] or [""]
    if code in ("env", "$ENV"):
        return run.secret(taint.ENVIRONMENT)
    for path in paths if options.has("-i --inplace") else ():
        run.files.write(path)
    content = run.read(paths)
    return (
        taint.OUTPUT
        if "keys" in code
        else taint.OUTPUT + taint.among(content, taint.SECRETS + taint.DOWNLOAD)
    )


def _decode(run: Invocation) -> str:
    """Literal text that is only encoded is read for what it says."""
    import binascii

    options = Getopt(run.args, "-w -i -o -l -s -c" if run.program != "rev" else "")
    content = run.read(options.operands[:1] + options.values("-i"))
    if taint.among(content):
        return taint.OUTPUT + taint.among(content)
    try:
        if run.program == "rev":
            return "\n".join(line[::-1] for line in content.split("\n"))
        if run.program == "base64" and options.has("-d -D --decode"):
            return taint.shown(binascii.a2b_base64(content).decode().replace("\0", ""))
        if run.program == "xxd" and options.has("-r"):
            return taint.shown(bytes.fromhex(content).decode().replace("\0", ""))
    except ValueError:
        pass
    return taint.OUTPUT


def _tee(run: Invocation) -> str:
    options = Getopt(run.args)
    for path in options.operands:
        if reader := run.shell.line.readers.pop(path, None):
            run.shell.fork().node(reader, run.stdin)
        appends = options.has("-a --append")
        run.files.write(path, run.stdin, adds=appends, keeps=appends)
    return run.stdin if run.program == "tee" else ""


def _openssl(run: Invocation) -> str:
    following = dict(zip(run.args, run.args[1:], strict=False))
    public = run.args[:1] in (["x509"], ["req"], ["verify"]) or "-pubout" in run.args or "-check" in run.args
    content = run.read([following["-in"]]) if "-in" in following and not public else run.stdin
    run.files.write(following.get("-out", ""), adds=True)
    if run.args[:1] == ["s_client"]:
        if taint.among(content, taint.SECRETS):
            run.effect("send-secret")
        return taint.SOCKET
    return taint.OUTPUT + taint.among(content)


MODELS: Models = {
    " ".join(_VIEWERS): _view,
    " ".join(grep_arguments.PROGRAMS): _grep,
    "outrider": _outrider,
    "sed": _sed,
    "awk": _awk,
    "jq yq gojq jaq": _jq,
    "base64 base32 basenc xxd rev": _decode,
    "tee sponge": _tee,
    "openssl": _openssl,
    "tr": lambda run: taint.OUTPUT + taint.among(run.stdin),
}
