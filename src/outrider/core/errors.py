"""The errors that Outrider expects. Each names its cause and its cure, and crosses the socket by class name."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from outrider.core.next_steps import AnyStep, Note


class OutriderError(Exception):
    """The base of all errors that Outrider raises.

    `cure` is text, worded for the command line. `advice` is the same cure with its next steps as data, if it
    has any. Code that passes a cure on to another error passes `advice`.
    """

    def __init__(self, cause: str, cure: Note = "") -> None:
        super().__init__(cause, str(cure))
        self.cause = cause
        self.cure = str(cure)
        self.advice = cure

    @property
    def steps(self) -> list[AnyStep]:
        """The next steps that the cure names."""
        return [] if isinstance(self.advice, str) else self.advice.steps

    def offers(self, option: str) -> bool:
        """Say whether the cure suggests that option, which is named as in Python."""
        return not isinstance(self.advice, str) and self.advice.offers(option)

    def __str__(self) -> str:
        return f"{self.cause} {self.cure}".rstrip()


class UsageError(OutriderError):
    """An argument is wrong, whatever state the sessions are in."""


class SettingsError(OutriderError):
    """A settings file cannot be used."""


class DefinitionError(OutriderError):
    """An agent's file cannot be used."""


class UnknownSession(OutriderError):
    """No session has that name, or more than one has."""


class TitleTaken(OutriderError):
    """Another session has that title."""


class CheckoutBusy(OutriderError):
    """Another session is editing that work tree."""


class SessionBusy(OutriderError):
    """The session has a live run."""


class Untrusted(OutriderError):
    """The repository brings code that would run by itself, and the user has not confirmed it."""


class RepositoryError(OutriderError):
    """The repository, its origin or its branch is missing, or git failed."""


class Conflict(OutriderError):
    """A change cannot be merged with what is on the disk. Nothing was written."""


class NeedsConfirmation(OutriderError):
    """Going on could take away the user's own work."""


class NeedsPerson(OutriderError):
    """An agent asked for what only the user may do."""


class Unsupported(OutriderError):
    """The runtime cannot do, or cannot enforce, what was asked."""


class NotInstalled(OutriderError):
    """The agent's program is missing or does not start."""


class NotSignedIn(OutriderError):
    """There is no key or sign-in, or Cursor refused it."""


class ConversationLost(OutriderError):
    """A follow-up would have started an empty conversation."""


class ServiceError(OutriderError):
    """Cursor refused a request, or could not be reached."""


class WorkerError(OutriderError):
    """A self-hosted worker cannot be started or stopped, or Cursor cannot reach it."""


class StoreError(OutriderError):
    """The store cannot be read or written."""


class DaemonError(OutriderError):
    """The daemon cannot be started or reached."""


class WaitTimeout(OutriderError):
    """A wait ran out of time. The run goes on."""


class PolicyError(OutriderError):
    """A policy file, or one of its rules, cannot be used."""


class PastLimit(OutriderError):
    """A call is too large, or nested too deeply, for the guard to judge."""


class UnknownEntry(OutriderError):
    """The guard's record has no entry or conversation with that id, or more than one."""


class BrokenRecord(OutriderError):
    """The guard's record is not what was signed."""


class Unguarded(OutriderError):
    """The guard's hooks cannot be installed for a run, or did not fire in it."""


class NoSandbox(OutriderError):
    """The sandbox that was asked for cannot hold on this machine, or in that folder."""


class PairError(OutriderError):
    """A pairing channel, or what was to go through it, cannot be used."""


class ForgeError(OutriderError):
    """GitHub, Linear or Shortcut is not set up, or refused a request. Asking again will not help."""


class ForgeUnavailable(ForgeError):
    """GitHub, Linear or Shortcut failed, or asked for a long pause. The same call is safe to repeat."""


class DeadEnd(OutriderError):
    """A trace of the pipeline cannot be finished, however often it is resumed."""


class Unpublishable(OutriderError):
    """An agent's work breaks a rule of publishing."""
