"""`outrider models`, and the picker that `outrider agents new` offers."""

import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from itertools import groupby

from outrider.client.blocking import Client
from outrider.core.capabilities import RUNTIME_NAMES
from outrider.core.errors import OutriderError
from outrider.core.replies import Model
from outrider.frontends.cli import exit_codes, output, tables
from outrider.frontends.cli.parser import set_handler

_MARKS = {"default": "default", "current": "current", "no_zdr": "no ZDR"}


def add_models(parser: ArgumentParser) -> None:
    parser.add_argument("words", metavar="WORD", nargs="*", help="only models whose id or name has each")
    parser.add_argument(
        "--runtime", type=str.lower, choices=RUNTIME_NAMES, help="only the list that this runtime uses"
    )
    parser.add_argument("--refresh", action="store_true", help="ask Cursor now, whatever was kept")
    set_handler(parser, _models, "models", "models opus thinking", "models --runtime cloud --json")


def _models(args: Namespace) -> int:
    models = _matching(_listed(args.runtime, refresh=args.refresh), args.words)
    if args.json:
        output.print_json(models)
        return exit_codes.OK
    if not models:
        output.print_note("No model has those words.")
    for number, (runtimes, group) in enumerate(groupby(models, lambda model: model.runtimes)):
        output.print_line("\n" * bool(number) + f"For --runtime {' or '.join(runtimes)}:")
        rows = [["FAMILY", "ID", "NAME", ""]]
        for family, members in groupby(group, lambda model: model.family):
            for place, model in enumerate(members):
                rows.append(["" if place else family, model.id, model.name, _remarks(model)])
        tables.print_table(rows)
    return exit_codes.OK


def pick_model(runtime: str | None) -> str | None:
    """Ask for a family, then for one of its ids. None leaves the choice to each run."""
    try:
        models = _listed(runtime, refresh=False)
    except OutriderError as error:
        output.print_note(f"There is no list of models to pick from. {error}")
        return ask("Model id (Enter for none): ") or None
    families = list(dict.fromkeys(model.family for model in models))
    if (family := _choose("Family", [(name, name) for name in families])) is None:
        return None
    ids = [
        (id, f"{id}  {model.name}  {_marks(model)}".rstrip())
        for model in models
        if model.family == family
        for id in (model.id, *model.variants)
    ]
    return ids[0][0] if len(ids) == 1 else _choose("Model", ids)


def ask(question: str) -> str:
    sys.stderr.write(question)
    sys.stderr.flush()
    if not (answer := sys.stdin.readline()):
        raise KeyboardInterrupt
    return answer.strip()


def _choose(noun: str, choices: Sequence[tuple[str, str]]) -> str | None:
    """Each choice is a value and its label."""
    shown = choices
    while True:
        output.print_note("\n".join(f"{number:>4}  {label}" for number, (_, label) in enumerate(shown, 1)))
        answer = ask(f"{noun} (a number, words to narrow the list, or Enter for no model): ").lower()
        if not answer:
            return None
        if answer in (numbered := {str(number): value for number, (value, _) in enumerate(shown, 1)}):
            return numbered[answer]
        found = [choice for choice in choices if all(word in choice[1].lower() for word in answer.split())]
        if not found:
            output.print_note("None has those words.")
        shown = found or choices


def _listed(runtime: str | None, *, refresh: bool) -> list[Model]:
    listing = Client().models(runtime, refresh=refresh)
    for note in listing.notes:
        output.print_note(note)
    return list(listing.models)


def _matching(models: list[Model], words: list[str]) -> list[Model]:
    return [
        model
        for model in models
        if all(word.lower() in " ".join((model.id, model.name, *model.aliases)).lower() for word in words)
    ]


def _marks(model: Model) -> str:
    return ", ".join(mark for field, mark in _MARKS.items() if model[field])


def _remarks(model: Model) -> str:
    aliases = f"also {', '.join(model.aliases)}" if model.aliases else ""
    parameters = " ".join(f"{name}={'|'.join(values)}" for name, values in model.parameters.items())
    return "; ".join(filter(None, (_marks(model), aliases, parameters)))
