"""`outrider models`, and the picker that `outrider agents new` offers."""

import sys
from argparse import ArgumentParser, Namespace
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
    listed = _fetch_models(args.runtime, refresh=args.refresh)
    models = [model for model in listed if _has_words(_names_of(model), args.words)]
    if args.json:
        output.print_json(models)
        return exit_codes.OK
    if not models:
        output.print_note("No model has those words.")
    gap = ""
    for runtimes, group in groupby(models, lambda model: model.runtimes):
        output.print_line(f"{gap}For --runtime {' or '.join(runtimes)}:")
        _print_families(list(group))
        gap = "\n"
    return exit_codes.OK


def _print_families(models: list[Model]) -> None:
    rows = [["FAMILY", "ID", "NAME", ""]]
    previous_family = None
    for model in models:
        family = "" if model.family == previous_family else model.family
        rows.append([family, model.id, model.name, _remarks(model)])
        previous_family = model.family
    tables.print_table(rows)


def pick_model(runtime: str | None) -> str | None:
    """Ask for a family, then for one of its ids. None leaves the choice to each run."""
    try:
        models = _fetch_models(runtime, refresh=False)
    except OutriderError as error:
        output.print_note(f"There is no list of models to pick from. {error}")
        return ask("Model id (Enter for none): ") or None
    family = _choose("Family", {model.family: model.family for model in models})
    if family is None:
        return None
    labels = {}
    for model in models:
        if model.family == family:
            for model_id in (model.id, *model.variants):
                labels[model_id] = f"{model_id}  {model.name}  {_marks(model)}".rstrip()
    return next(iter(labels)) if len(labels) == 1 else _choose("Model", labels)


def ask(question: str) -> str:
    """Read one line at the terminal. The end of input interrupts the command, as Ctrl-C does."""
    sys.stderr.write(question)
    sys.stderr.flush()
    answer = sys.stdin.readline()
    if not answer:
        raise KeyboardInterrupt
    return answer.strip()


def _choose(noun: str, labels: dict[str, str]) -> str | None:
    """Let the user pick a key of `labels` by its number, or none. Words narrow the list."""
    shown = list(labels)
    while True:
        numbered = {str(number): value for number, value in enumerate(shown, 1)}
        output.print_note("\n".join(f"{number:>4}  {labels[value]}" for number, value in numbered.items()))
        answer = ask(f"{noun} (a number, words to narrow the list, or Enter for no model): ")
        if not answer:
            return None
        if answer in numbered:
            return numbered[answer]
        shown = [value for value, label in labels.items() if _has_words(label, answer.split())]
        if not shown:
            output.print_note("None has those words.")
            shown = list(labels)


def _fetch_models(runtime: str | None, *, refresh: bool) -> list[Model]:
    listing = Client().models(runtime, refresh=refresh)
    for note in listing.notes:
        output.print_note(note)
    return list(listing.models)


def _names_of(model: Model) -> str:
    return " ".join((model.id, model.name, *model.aliases))


def _has_words(text: str, words: list[str]) -> bool:
    return all(word.lower() in text.lower() for word in words)


def _marks(model: Model) -> str:
    return ", ".join(mark for field, mark in _MARKS.items() if model[field])


def _remarks(model: Model) -> str:
    aliases = f"also {', '.join(model.aliases)}" if model.aliases else ""
    parameters = " ".join(f"{name}={'|'.join(values)}" for name, values in model.parameters.items())
    return "; ".join(filter(None, (_marks(model), aliases, parameters)))
