"""One trace, held by one command: its state, and all that its stages use."""

import os
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from typing import NamedTuple

from outrider.core.errors import ForgeError
from outrider.core.redaction import Redactor
from outrider.core.wording import one_line
from outrider.host.paths import Home
from outrider.pipeline import environment, models, trackers, untrusted
from outrider.pipeline import state as states
from outrider.pipeline.consent import Consent
from outrider.pipeline.forge.github import GitHub
from outrider.pipeline.forge.records import TrackerName
from outrider.pipeline.forge.remote import Remote
from outrider.pipeline.forge.web import Patience
from outrider.pipeline.library import Library
from outrider.pipeline.prose import prose
from outrider.pipeline.settings import Gates
from outrider.pipeline.state import Brief, Outcome, Stage, State
from outrider.pipeline.traces import client_for
from outrider.pipeline.vault import Vault

Ending = tuple[Outcome, str]


class Halt(Exception):
    """Ends a stage with this outcome."""

    def __init__(self, outcome: Outcome, detail: str) -> None:
        self.ending: Ending = outcome, detail


class Person(NamedTuple):
    """Whoever runs the command."""

    tell: Callable[[str], object]
    approves: Callable[[str, str], bool]  # Is given a question, and what would be published.
    trusts: Callable[[str], bool]
    token_budget: int | None
    again: bool  # Wants another pull request for a ticket that has an open one.


class Job:
    def __init__(self, home: Home, state: State, person: Person) -> None:
        self.home, self.state, self.person = home, state, person
        self.request, self.trace = state.request, state.trace
        self.folder = states.folder_of(home, state.trace)
        self.name = "prepare"  # The stage that is running.
        self.gates = Gates.read()
        self.secrets = environment.secrets()
        self.redactor = Redactor(self.secrets)
        self.consent = Consent(home, person.trusts)
        self.client = client_for(home, self.trace)
        self.resumable = True

    @property
    def brief(self) -> Brief:
        assert self.state.brief
        return self.state.brief

    @property
    def stage(self) -> Stage:
        return self.state.stages[self.name]

    @cached_property
    def vault(self) -> Vault:
        return Vault(os.path.join(self.folder, states.VAULT))

    @cached_property
    def library(self) -> Library:
        return Library(self.vault, self.brief.base_commit)

    @cached_property
    def github(self) -> GitHub:
        return GitHub(os.environ, self.request.repo, Patience(self.gates.attempts, on_wait=self.person.tell))

    @cached_property
    def remote(self) -> Remote:
        return Remote.of(self.github)

    @cached_property
    def models(self) -> dict[str, str]:
        return models.listed(self.client, self.request.runtime)

    def tracker(self, name: TrackerName, bots: Collection[str] = ()) -> trackers.Tracker:
        return trackers.connect(name, os.environ, self.github, bots)

    def clone_folder(self, name: int | str) -> str:
        return os.path.join(self.folder, "clones", self.name, str(name))

    def clone(self, folder: str, commit: str, extra: Mapping[str, bytes]) -> None:
        """A checkout in which the base's hooks and checks may run."""
        self.vault.clone(folder, commit, self.brief.base_commit, extra, self.brief.settings)
        self.consent.extend_to(folder, self.request.checkout, self.brief)

    def recycle_clone(self) -> None:
        """Only if its agent could just read: no cleaning by git reaches a nested `.git` or a live process."""
        if not self.brief.settings.role(self.name).writes:
            self.vault.recycle(self.clone_folder(self.stage.agent))

    def save(self) -> None:
        states.save(self.folder, self.state)

    def note(self, text: str) -> None:
        if (text := one_line(self.redactor.text(text), 1000)) not in self.stage.notes:
            self.stage.notes.append(text)
            self.person.tell(f"  note: {text}")

    def fence(self, text: str, source: str, *, code: bool = False) -> str:
        untrusted.require_within_limit(text, source, code=code)
        fenced = untrusted.fence(self.redactor.text(text), source, code=code)
        for phrase in fenced.withheld[:10]:
            self.note(f"Withheld from {source}: {phrase}")
        return fenced.text

    def prose(self, text: str) -> str:
        return prose(text, self.secrets)

    def title(self, text: str) -> str:
        return prose(" ".join(text.split()), self.secrets, markdown=False)

    def clear_to_publish(self, preview: str, question: str = "") -> None:
        """Return only if this may be written outside. With a `question`, a person must agree."""
        if self.request.dry_run:
            self.stage.preview = preview
            raise Halt("previewed", "A dry run: nothing was published.")
        if question and not self.person.approves(question, preview):
            raise Halt("not_approved", "Nobody approved it. Resume at a terminal, or with --yes.")

    @contextmanager
    def best_effort(self, what: str) -> Iterator[None]:
        try:
            yield
        except ForgeError as error:
            self.note(f"Could not {what}: {error.cause}")
