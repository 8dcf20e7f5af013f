"""What each recording of Cursor's CLI holds."""

from typing import NamedTuple

from outrider.core.events import Edit, Usage

CALC = "def add(a,b):\n    return a+b\n"


class Expected(NamedTuple):
    """Read off the recording, not off the parser. Calls are in the order in which they end."""

    calls: tuple = ()
    edits: tuple = ()
    usage: Usage = Usage()


def sleeps(*seconds):
    return tuple(("shell", f"sleep {number}", "ok", "") for number in seconds)


CAPTURES = {
    "read-edit.jsonl": Expected(
        (("read", "calc.py", "ok", CALC), ("edit", "calc.py", "ok", "has been updated")),
        (Edit("calc.py", CALC, CALC + "\ndef multiply(a,b):\n    return a*b\n"),),
        Usage(6 + 82644 + 356, 275, 82644),
    ),
    "shell-ok.jsonl": Expected((("shell", "echo hi", "ok", "hi\n"),), usage=Usage(16881 + 17760, 96, 17760)),
    "shell-sequential.jsonl": Expected(sleeps(5, 3)),
    "shell-parallel.jsonl": Expected(sleeps(4, 6)),
    "shell-silent-8s.jsonl": Expected(sleeps(8)),
    "old-unmarked-deltas.jsonl": Expected(),
    "partial-old-diff.jsonl": Expected(
        (("edit", "src/Poop.tsx", "ok", "Wrote contents"),),
        (
            Edit(
                "src/Poop.tsx",
                None,
                "export default function Poop(): JSX.Element {\n"
                "  return (\n    &lt;div&gt;Poop&lt;/div&gt;\n  );\n}\n",
            ),
        ),
    ),
    "partial-create-without-force.jsonl": Expected(
        (("edit", "noforce.md", "ok", "Wrote contents"),),
        (Edit("noforce.md", None, "written without --force\n"),),
        Usage(9033 + 20439, 94, 20439),
    ),
    "partial-shell-rejected.jsonl": Expected(
        (("shell", "echo dsh-tool-ok", "refused", "no reason"),) * 2, usage=Usage(27341 + 22400, 482, 22400)
    ),
    "retry-then-fail.merged.txt": Expected(),
    "excerpt-glob-grep-bigread.jsonl": Expected(
        (
            ("grep", "allowlist", "ok", '"totalMatchedLines":0'),
            ("glob", "**/*", "ok", "noforce.md"),
            ("read", "cursor-stream-protocol.md", "ok", ""),
        )
    ),
}
