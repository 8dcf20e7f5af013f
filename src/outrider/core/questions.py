"""A question that a run asks a person. The run waits, with its inactivity limit paused, until someone answers."""

from msgspec import Struct

from outrider.core.errors import UsageError


class Choice(Struct, frozen=True):
    """One possible answer."""

    id: str
    label: str


class Question(Struct, frozen=True):
    """A question with its possible answers. Clients read it as `replies.Question`."""

    id: str
    text: str
    choices: list[Choice]
    multiple: bool = False  # Several choices may be given.
    approval: bool = False  # The answer lets a call run, so no agent's tool may give it.

    def picked(self, words: list[str]) -> list[str]:
        """Return the ids of the choices that `words` name, each by number, id or label. No words skips it."""
        ids_by_name = self._ids_by_name()
        listed = "; ".join(f"{number} {choice.label}" for number, choice in enumerate(self.choices, 1))
        ids = []
        for word in words:
            choice_id = ids_by_name.get(word.strip().casefold())
            if choice_id is None:
                raise UsageError(f"{word!r} is not one of the choices.", f"Give a number: {listed}.")
            if choice_id not in ids:
                ids.append(choice_id)
        if len(ids) > 1 and not self.multiple:
            raise UsageError("This question takes one choice.", f"Give one number: {listed}.")
        return ids

    def _ids_by_name(self) -> dict[str, str]:
        """Map each name of a choice to its id. Where names clash, a number wins, and then the earlier choice."""
        ids = {str(number): choice.id for number, choice in enumerate(self.choices, 1)}
        for choice in self.choices:
            ids.setdefault(choice.id.casefold(), choice.id)
            ids.setdefault(choice.label.casefold(), choice.id)
        return ids
