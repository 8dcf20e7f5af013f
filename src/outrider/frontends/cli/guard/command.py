"""The subcommands of `outrider guard`, each with its module and its line in the help."""

from outrider.frontends.cli import exit_codes
from outrider.frontends.cli.subcommands import CommandGroup, Subcommand

_SUBCOMMANDS = {
    "install": Subcommand("guard.install", "Register the guard on all of Cursor's hooks"),
    "uninstall": Subcommand("guard.install", "Take the guard out of Cursor's hooks"),
    "holds": Subcommand("guard.holds", "List the calls and requests that wait for a person"),
    "approve": Subcommand("guard.holds", "Let a held call through, or grant an exception"),
    "deny": Subcommand("guard.holds", "Refuse a held call, or a request for an exception"),
    "exception": Subcommand("guard.holds", "Ask for an exception to the rule that stopped a call"),
    "exceptions": Subcommand("guard.holds", "List exceptions, asked for and granted"),
    "revoke": Subcommand("guard.holds", "Take back an exception or an approval"),
    "mask": Subcommand("guard.mask", "Show a file such as .env with its secret values masked"),
    "restore": Subcommand(
        "guard.restore", "List the rescue copies of what calls destroyed, or bring one back"
    ),
    "check": Subcommand("guard.rules", "Explain the verdict on a command, without running it"),
    "test": Subcommand("guard.rules", "Check the policy files, and run the examples that their rules carry"),
    "log": Subcommand("guard.record", "List the record's last entries"),
    "show": Subcommand("guard.record", "Show one entry, and what was decided about it"),
    "verify": Subcommand("guard.record", "Check that the record has not been changed"),
    "replay": Subcommand("guard.record", "Show what a changed policy would have decided on past calls"),
    "export": Subcommand("guard.record", "Print the record as JSON Lines, or send it to OpenTelemetry"),
    "expire": Subcommand("guard.record", "Erase old bodies from the record, and keep its chain"),
    "serve": Subcommand(
        "guard.serve", "Serve outrider-witness or outrider-context to Cursor's agent, over MCP"
    ),
}

COMMANDS = CommandGroup(
    "outrider guard",
    "Check commands against the rules that guard an agent's calls.",
    _SUBCOMMANDS,
    example="check 'git reset --hard'",
    bare_exit_code=exit_codes.USAGE,
)
