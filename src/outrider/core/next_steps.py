"""Advice whose next steps are data, so that each interface can word them for itself.

A cure or a note that tells the user to give an option or to run a command is an `Advice`: prose, with
a `Step` wherever it names one. `str()` words it for the command line, which is also the text that Python
and `--json` show. The agent tools and the console pass their own `Wording` to `Advice.worded`.

A command that only a terminal can run, such as `outrider login`, reads the same everywhere and stays prose.
"""

from collections.abc import Callable, Iterable

import msgspec
from msgspec import Struct

from outrider.core.errors import OutriderError
from outrider.core.wording import command


class Step(Struct, frozen=True, kw_only=True, omit_defaults=True, tag_field="step"):
    """Something that the user can do next. `str()` names it as the command line does."""

    # A clause around the step, with {} in its place. An interface that lacks the step leaves the clause out.
    aside: str | None = None


class Option(Step, frozen=True, tag="option"):
    """An option of the request, under its name in Python."""

    name: str
    value: str | None = None
    verb: str | None = None  # Such as "pass". It is part of the step, since a page's options are chosen.

    def __str__(self) -> str:
        words = (self.verb, _flag(self.name), self.value)
        return " ".join(word for word in words if word)


class Command(Step, frozen=True, tag="command"):
    """Another request, such as `undo`, about a session or a run."""

    name: str
    session: str
    switches: tuple[str, ...] = ()  # The options that are turned on, under their names in Python.
    ticked: bool = True  # Backticks set it off from the sentence around it.

    def __str__(self) -> str:
        typed = command(self.name, self.session, *map(_flag, self.switches))
        return f"`{typed}`" if self.ticked else typed

    def adding(self, *switches: str) -> "Command":
        """Return the same command with more options turned on."""
        return msgspec.structs.replace(self, switches=(*self.switches, *switches))


class SessionList(Step, frozen=True, tag="session_list"):
    """A look at the list of sessions, because none has the name that was given."""

    missing: str

    def __str__(self) -> str:
        return "`outrider list`"


class MoreRacers(Step, frozen=True, tag="more_racers"):
    """The ways to put several runs into a race."""

    def __str__(self) -> str:
        return "--model or --agent twice, or -n 3"


AnyStep = Option | Command | SessionList | MoreRacers

# Names a step as one interface does, or returns None if that interface has no such step.
Wording = Callable[[AnyStep], str | None]


class Advice(Struct, frozen=True):
    """A text made of prose and steps."""

    parts: tuple[str | AnyStep, ...]

    def __str__(self) -> str:
        return self.worded(str)

    def worded(self, wording: Wording) -> str:
        """Return the text for one interface. A step that it lacks is named as the command line does."""
        return "".join(_worded_part(part, wording) for part in self.parts)

    @property
    def steps(self) -> list[AnyStep]:
        return [part for part in self.parts if not isinstance(part, str)]

    def offers(self, option: str) -> bool:
        """Say whether one of the steps gives that option, alone or with a command."""
        for step in self.steps:
            if isinstance(step, Option) and step.name == option:
                return True
            if isinstance(step, Command) and option in step.switches:
                return True
        return False


Note = str | Advice


def advice(*pieces: Note | AnyStep) -> Advice:
    """Join prose, steps and other advice into one text."""
    parts: list[str | AnyStep] = []
    for piece in pieces:
        if isinstance(piece, Advice):
            parts.extend(piece.parts)
        else:
            parts.append(piece)
    return Advice(tuple(parts))


def explained(error: OutriderError | None) -> Advice | None:
    """Return the error's whole text, cause and cure, if its cure has steps."""
    if error is None or isinstance(error.advice, str):
        return None
    return advice(f"{error.cause} ", error.advice)


def advice_in(notes: Iterable[Note]) -> list[Advice]:
    """Pick the notes that have steps."""
    return [note for note in notes if isinstance(note, Advice)]


def decoded(advice_json: object) -> Advice:
    """Rebuild advice that has crossed the socket."""
    return msgspec.convert(advice_json, Advice)


def reworded(text: str, reply_advice: Iterable[object], wording: Wording) -> str:
    """Format a reply's error or note for one interface.

    `reply_advice` holds the structured form of each text of the reply that has steps. Any other text, such
    as one that 0.2.0 stored, is shown as it is.
    """
    by_text = {str(structured): structured for structured in map(decoded, reply_advice)}
    return by_text[text].worded(wording) if text in by_text else text


def _worded_part(part: str | AnyStep, wording: Wording) -> str:
    if isinstance(part, str):
        return part
    name = wording(part)
    if part.aside is None:
        return name or str(part)
    return part.aside.replace("{}", name) if name else ""


def _flag(option: str) -> str:
    return "--" + option.replace("_", "-")


# Several runtimes' cures end with this step.
USE_THE_CLI = Option("runtime", "cli", verb="use")
