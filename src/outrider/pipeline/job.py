"""One trace, held by one command: its state, and all that its stages use."""

import os
from collections.abc import Callable, Collection, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import cached_property
from typing import NamedTuple

from outrider.core.errors import ForgeError
from outrider.core.options import Options
from outrider.core.redaction import Redactor
from outrider.core.wording import one_line
from outrider.host.paths import Home
from outrider.host.sandbox import levels
from outrider.host.sandbox.policy import LEVELS
from outrider.host.settings import default_options, user_settings
from outrider.host.workspace.python import overlay
from outrider.pipeline import github_actions, model_choice, trackers
from outrider.pipeline.forge.connect import connect_forge
from outrider.pipeline.forge.git_remote import Remote
from outrider.pipeline.forge.http import RetryPolicy
from outrider.pipeline.forge.protocol import Forge
from outrider.pipeline.forge.types import TrackerName
from outrider.pipeline.prompts import Prompts
from outrider.pipeline.sanitize import inbound, private_tickets
from outrider.pipeline.sanitize.outbound import prose
from outrider.pipeline.sanitize.ticket_quotations import Quotations
from outrider.pipeline.settings import StageLimits
from outrider.pipeline.trace import state as trace_state
from outrider.pipeline.trace.bare_repo import BareRepo
from outrider.pipeline.trace.state import Outcome, PreparedInputs, Stage, State
from outrider.pipeline.trace.store import client_for
from outrider.pipeline.trust import Consent
from outrider.pipeline.workspace import environment, user_checkout
from outrider.pipeline.workspace.cache import Cache, throw_away
from outrider.pipeline.workspace.clones import Clones

Ending = tuple[Outcome, str]

_REDACTED = "Above, [redacted] stands for what looks like a secret, which the original has there."


class Halt(Exception):
    """Ends a stage with this outcome."""

    def __init__(self, outcome: Outcome, detail: str) -> None:
        self.ending: Ending = outcome, detail


class Operator(NamedTuple):
    """Whoever runs the command."""

    show: Callable[[str], object]
    approves: Callable[[str, str], bool]  # Is given a question, and what would be published.
    trusts: Callable[[str], bool]
    token_budget: int | None
    again: bool  # Wants another pull request for a ticket that has an open one.

    @classmethod
    def onlooker(cls, show: Callable[[str], object]) -> "Operator":
        """One who agrees to nothing."""
        return cls(show, approves=lambda *_: False, trusts=lambda _: False, token_budget=None, again=False)


class Job:
    """One command's work on a trace. What only some stages need is made when it is first used."""

    def __init__(self, home: Home, state: State, operator: Operator) -> None:
        self.home = home
        self.state = state
        self.operator = operator
        self.request = state.request
        self.trace = state.trace
        self.background = ThreadPoolExecutor(max_workers=1)  # For work that no stage waits for yet.
        self.folder = trace_state.folder_of(home, state.trace)
        self.name = "prepare"  # The stage that is running.
        self.stage_limits = StageLimits.read()
        self.secrets = environment.secrets()
        self.redactor = Redactor(self.secrets)
        self.consent = Consent(home, operator.trusts)
        self.client = client_for(home, self.trace)
        self.resumable = True
        self.checkout = state.request.checkout if state.checkout is None else state.checkout
        self.confidential = bool(state.inputs and state.inputs.confidential)

    @property
    def inputs(self) -> PreparedInputs:
        assert self.state.inputs
        return self.state.inputs

    @property
    def stage(self) -> Stage:
        return self.state.stages[self.name]

    @cached_property
    def bare_repo(self) -> BareRepo:
        return BareRepo(os.path.join(self.folder, trace_state.BARE_REPO))

    @cached_property
    def cache(self) -> Cache:
        return Cache(self.home, self.request.repo or self.request.checkout)

    @cached_property
    def clones(self) -> Clones:
        return Clones(self.home, self.bare_repo, self.cache, self.inputs.settings)

    @cached_property
    def base_settings(self) -> str:
        """A folder that has the base's settings, rules and set-up where a checkout would have them."""
        folder = os.path.join(self.folder, "clones", "base")
        throw_away(self.home, folder)
        self.bare_repo.export(self.inputs.base_commit, folder, ".outrider", ".cursor")
        return folder

    @cached_property
    def options(self) -> Options:
        """The base's `config.toml` over the user's."""
        return default_options(user_settings(self.home), self.base_settings)

    @cached_property
    def origin(self) -> str | None:
        """The user's checkout of this repository, if this machine has one."""
        return user_checkout.find(self.bare_repo, self.inputs.base_commit, self.checkout)

    @cached_property
    def environment(self) -> dict[str, str]:
        """What agents and the project's commands get of ours."""
        return environment.for_agents(self.home)

    @cached_property
    def python(self) -> Future[overlay.Python | None]:
        """What the Python on PATH says about itself, in the user's checkout or else outside any project."""
        return self.background.submit(overlay.describe_ahead, self.origin or self.folder, self.environment)

    @cached_property
    def sandbox(self) -> levels.Decision:
        """The level for agents and commands. The base's settings can tighten it, as the checkout's can."""
        checkouts = filter(None, (self.base_settings, self.origin))
        asked = [levels.named_level(self.home, checkout, self.environment) for checkout in checkouts]
        tightest = max((named.level for named in asked if named), key=LEVELS.index, default=None)
        decision = levels.decide(self.home, self.origin, self.environment, self.request.sandbox or tightest)
        for note in decision.notes:
            self.note(str(note))
        return decision

    @cached_property
    def prompts(self) -> Prompts:
        return Prompts(self.bare_repo, self.inputs.base_commit)

    @cached_property
    def forge(self) -> Forge:
        return connect_forge(
            os.environ, self.request.repo, RetryPolicy(self.stage_limits.attempts, on_wait=self.operator.show)
        )

    @cached_property
    def remote(self) -> Remote:
        return self.forge.git_remote()

    @cached_property
    def models(self) -> dict[str, str]:
        return model_choice.listed(self.client, self.request.runtime)

    def tracker(self, name: TrackerName, bots: Collection[str] = ()) -> trackers.Tracker:
        return trackers.connect(name, os.environ, self.forge, bots)

    def clone_folder(self, name: int | str) -> str:
        return os.path.join(self.folder, "clones", self.name, str(name))

    def save(self) -> None:
        trace_state.save(self.folder, self.state)

    def note(self, text: str) -> None:
        """Keep a remark with the running stage, and show it once."""
        text = one_line(self.redactor.text(text), 1000)
        if text not in self.stage.notes:
            self.stage.notes.append(text)
            self.operator.show(f"  note: {self.for_the_log(text)}")

    def for_the_log(self, text: str) -> str:
        """The text, or a placeholder where the log is public and the text may tell of a private ticket."""
        return private_tickets.WITHHELD if self.confidential and private_tickets.in_ci() else text

    def fence(self, text: str, source: str, *, code: bool = False) -> str:
        """Other people's text, redacted and marked as untrusted, for a prompt."""
        inbound.require_within_limit(text, source, code=code)
        redacted = self.redactor.text(text)
        fenced = inbound.fence(redacted, source, code=code)
        for phrase in fenced.withheld[:10]:
            self.note(f"Withheld from {source}: {phrase}")
        if code and redacted != text:
            return f"{fenced.text}\n{_REDACTED}"
        return fenced.text

    @cached_property
    def quotations(self) -> Quotations:
        return private_tickets.quotations_in_prose(self.state)

    def prose(self, text: str) -> str:
        """A model's Markdown, fit to publish on the forge."""
        return prose(self.quotations.removed_from(text), self.secrets)

    def plain(self, text: str) -> str:
        """The same for text that is not Markdown, such as a commit's message."""
        return prose(self.quotations.removed_from(text), self.secrets, markdown=False)

    def title(self, text: str) -> str:
        return self.plain(" ".join(text.split()))

    def clear_to_publish(self, preview: str, question: str = "") -> None:
        """Return only if this may be written outside. With a `question`, a person must agree."""
        if self.request.dry_run:
            self.stage.preview = preview
            raise Halt("previewed", "A dry run: nothing was published.")
        if question and not self.operator.approves(question, preview) and not self._approved_in_actions():
            raise Halt("not_approved", f"Nobody approved it. {github_actions.how_to_approve()}")

    def _approved_in_actions(self) -> bool:
        """That a job has started shows nothing, since an environment may have no required reviewers."""
        run = github_actions.run_id()
        if run is None:
            return False
        # The job's own token may read its run, which the bot's may not.
        env = os.environ | {"GH_BOT_TOKEN": ""} if os.environ.get("GITHUB_TOKEN") else os.environ
        with self.best_effort("see whether this run was approved"):
            return connect_forge(env, self.request.repo, RetryPolicy()).run_is_approved(
                run, github_actions.ENVIRONMENT
            )
        return False

    @contextmanager
    def best_effort(self, what: str) -> Iterator[None]:
        """Turn a failure at the forge into a note."""
        try:
            yield
        except ForgeError as error:
            self.note(f"Could not {what}: {error.cause}")
