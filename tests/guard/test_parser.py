"""The shell grammar, against tree-sitter-bash and against bash's own quoting. Nothing parsed is run."""

import json
import re
import shlex

import pytest
import tree_sitter
import tree_sitter_bash
from hypothesis import given, settings
from hypothesis import strategies as st

from outrider.guard.entry.tool_calls import from_call
from outrider.guard.shell.budget import Budget
from outrider.guard.shell.syntax import parser
from outrider.guard.shell.syntax.parser import parse
from outrider.guard.shell.syntax.tree import Substitution, Variable


def entry(text):
    return from_call("Shell", {"command": text}, "/srv/project")


def runs(text):
    found = entry(text)
    assert not found.flaw
    assert "unreadable" not in found.effects
    return [[command.program, *command.args] for command in found.commands]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        # tree-sitter-bash 0.25 misreads each of these.
        ("cat <<E\n`a b`\nE", "a b, cat"),
        ("a\\\nb c\\\nd", "ab cd"),
        ("a >/dev/null --force", "a --force"),
        ("cat <<E | a && b\nx\nE", "cat, a, b"),
        ("cat <<E; a\nx\nE\nb", "cat, a, b"),
        ("cat <<A <<B\nx\nA\ny\nB\nb", "cat, b"),
        ("a 3<>f", "a"),
        ("a | b | c\nd e > f", "a, b, c, d e"),
        ("a\n\\b c", "a, b c"),
        ("a 0<f", "a"),
        ("a >f <<<x", "a"),
        ("time { a; }", "a"),
        # What is data, and what is not.
        ("cat <<'E'\n$(a)\nE", "cat"),
        ("cat <<-E\n\t$(a)\n\tE\nb", "a, cat, b"),
        ("cat <<E\n E\nEE\na\nE\nb", "cat, b"),
        ("cat <<E\nE\nb", "cat, b"),
        ("cat <<''\na\n\nb", "cat, b"),
        ("cat <<E\r\na\r\nE\r\nb c\r\n", "cat, b c"),
        ("a b#c # d\ne", "a b#c, e"),
        ("((x = 1 << 2))\na", "a"),
        ("((a) ; b)", "a, b"),
        ("x=$(case y in y) a;; esac)", "a"),
        ("a if then }", "a if then }"),
        ("x='b  c'; a $x {d,e}{,f} '{g,h}'", "a b c d df e ef {g,h}"),
        ("x=b; (x=c); x=d true; a $x", "true, a b"),
    ],
)
def test_the_programs_and_their_arguments(text, expected):
    assert runs(text) == [command.split() for command in expected.split(", ")]


@given(st.lists(st.text(st.characters(min_codepoint=1, max_codepoint=0x2FFF)), max_size=5))
def test_any_quoted_words_come_back_whole(words):
    assert runs(shlex.join(["program", *words])) == [["program", *words]]


PIECES = [
    *"'\"`\\$(){}[]<>|&;#=*~,-! \n",
    *("$(", "${", "$((", "<<E", "\nE\n", "<<<", "x=", "$x", "/", "..", "-c ", "-e ", "-- ", "-exec ", "{} "),
    *(
        "if ",
        "then ",
        "fi",
        "for x in ",
        "do ",
        "done",
        "case ",
        "in ",
        "esac",
        "while ",
        "[[ ",
        " ]]",
        "f()",
    ),
    *(
        "rm ",
        "git ",
        "sh ",
        "eval ",
        "find ",
        "xargs ",
        "python ",
        "env ",
        "cp ",
        "tar ",
        "docker run ",
        "cd ",
    ),
]


@given(st.lists(st.sampled_from(PIECES), max_size=14).map("".join))
def test_no_text_makes_the_guard_fail(text):
    assert entry(text).flaw == ""


WORDS = ["a", "rm", "-f", "x=1", "a,b", "2", "/", "if", "fi", "time", "coproc", "export", "in", "{", "!", "é"]
JOINTS = [" ", " ", " ", "  ", "", ";", " | ", "&", ">", "&>", "\n", "(", ")", "\\\n", "\r", "\t", "#", "'"]


@settings(max_examples=500)
@given(st.lists(st.tuples(st.sampled_from(JOINTS), st.sampled_from(WORDS)).map("".join), max_size=6))
def test_the_short_cut_for_plain_words_changes_nothing(pieces):
    text = "".join(pieces).removeprefix(" ")
    quick = entry(text)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(parser, "_PLAIN", re.compile("(?!)"))
        assert entry(text).fields() == quick.fields()


def ours(node):
    words = [*node.words, *(r.target for r in node.redirects), *(w for _, ws in node.assignments for w in ws)]
    while words:
        for part in words.pop():
            if isinstance(part, Substitution):
                yield from ours(part.body)
            elif isinstance(part, Variable):
                words.append(part.operand)
    if node.kind == "command" and node.words and len(node.words[0]) == 1:
        yield node.words[0][0]
    for child in node.children:
        yield from ours(child)


def theirs(node):
    if node.type == "command_name" and node.children[0].type == "word":
        yield node.text.decode()
    for child in node.children:
        yield from theirs(child)


def test_every_program_that_tree_sitter_finds_in_real_commands_is_found(captures):
    other = tree_sitter.Parser(tree_sitter.Language(tree_sitter_bash.language()))
    compared = 0
    for line in (captures / "shell" / "ordinary-commands.jsonl").read_text().splitlines():
        text = json.loads(line)["command"]
        found = list(ours(parse(text, Budget())))
        for name in theirs(other.parse(text.encode()).root_node):
            compared += 1
            assert name in found, text
            found.remove(name)
    assert compared > 1500
