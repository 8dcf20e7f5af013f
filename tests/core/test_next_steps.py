"""One piece of advice, as each interface words it."""

import pickle

import msgspec
import pytest

from outrider.core.errors import Conflict, OutriderError
from outrider.core.next_steps import Command, MoreRacers, Option, SessionList, advice, decoded, explained
from outrider.frontends.console import next_steps as console
from outrider.frontends.tools.replies import next_steps as tools

DEBUG = Option("debug", aside="; {} shows more")
KEEP_MINE = Command("undo", "a", ("keep_mine",), ticked=False)

# The step, then its words on the command line, in the tools and in the console.
WORDINGS = [
    (Option("worktree"), "--worktree", "worktree=true", "“In a worktree”"),
    (Option("runtime", "cli", verb="use"), "use --runtime cli", "use runtime='cli'", "choose “Runtime: cli”"),
    (Option("model", verb="Pass"), "Pass --model", "Pass model", "Choose “Model”"),
    (
        Command("diff", "a b", ("all",)),
        "`outrider diff 'a b' --all`",
        "cursor_diff('a b', all=True)",
        "“Review: Whole session”",
    ),
    (Command("stop", "a", ticked=False), "outrider stop a", "cursor_stop('a')", "“Stop”"),
    (SessionList("a"), "`outrider list`", "cursor_list", "The sidebar"),
    (DEBUG, "; --debug shows more", "", ""),
    (KEEP_MINE, *["outrider undo a --keep-mine"] * 3),
]


@pytest.mark.parametrize(("step", "in_a_terminal", "in_the_tools", "in_the_console"), WORDINGS)
def test_each_interface_words_a_step_for_itself(step, in_a_terminal, in_the_tools, in_the_console):
    sent = msgspec.json.encode(advice(step))
    error = OutriderError("No.", decoded(msgspec.json.decode(sent)))
    assert error.cure == in_a_terminal
    assert tools.cure_of(error) == in_the_tools
    assert console.cure_of(error) == in_the_console


def test_the_tools_ask_for_racers_by_their_own_parameters():
    assert tools.cure_of(OutriderError("No.", advice(MoreRacers()))) == "two models or agents, or n=3"


def test_a_title_that_looks_like_a_flag_offers_nothing_and_is_not_reworded():
    error = Conflict("No.", advice("Look at --worktree with ", Command("diff", "x --replace-mine")))
    assert not error.offers("replace_mine")
    assert tools.cure_of(error) == "Look at --worktree with cursor_diff('x --replace-mine')"


def test_an_option_is_offered_alone_or_with_a_command():
    error = Conflict("No.", advice(KEEP_MINE, Option("replace_mine")))
    assert error.offers("keep_mine")
    assert error.offers("replace_mine")


def test_a_stored_failure_is_reworded_only_if_its_steps_were_stored():
    error = OutriderError("It died.", advice("Send it again", DEBUG, "."))
    stored = msgspec.to_builtins([explained(error)])
    assert str(error) == "It died. Send it again; --debug shows more."
    assert tools.for_tools(str(error), stored) == "It died. Send it again."
    assert tools.for_tools(str(error), []) == str(error)


def test_an_error_keeps_its_steps_through_pickle():
    copy = pickle.loads(pickle.dumps(Conflict("No.", advice(KEEP_MINE))))
    assert copy.cure == "outrider undo a --keep-mine"
    assert copy.steps == [KEEP_MINE]
