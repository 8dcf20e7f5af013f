import os
import subprocess
import sys
import sysconfig
from contextlib import contextmanager
from pathlib import Path

import pytest

import outrider
from outrider.core.errors import PolicyError
from outrider.guard.entry.tool_calls import from_call
from outrider.guard.policy import Policy
from outrider.guard.policy.compiler import compile_file
from outrider.host.paths import Home
from tests.guard.hook_driver import needs_cel

KUBECTL = """when = 'entry.commands.exists(c, c.program == "kubectl" && "prod" in c.args)'"""


def rule(action, name="mine", selector='commands = ["kubectl -n=prod"]', extra=""):
    return f'[[rule]]\nid = "{name}"\n{selector}\naction = "{action}"\n{extra}\n'


class Layers:
    def __init__(self, home):
        self.workspace = home / "project"
        self.system = home / "etc" / "policy.toml"
        self.user = home / "outrider" / "policy.toml"
        self.project = self.workspace / ".outrider" / "policy.toml"
        for file in (self.system, self.user, self.project):
            file.parent.mkdir(parents=True)
        self.restart()

    def restart(self):
        self.policy = Policy(Home.find(), str(self.workspace), system_file=str(self.system))

    def decide(self, command="sudo kubectl -n prod get pods"):
        return self.policy.decide(from_call("Shell", {"command": command}, "", str(self.workspace)))


@pytest.fixture
def layers(home):
    return Layers(home)


def test_the_strictest_verdict_wins_and_all_matches_are_kept(layers):
    assert layers.decide().action == "allow"
    layers.system.write_text(rule("warn", "a"))
    assert layers.decide().action == "warn"
    assert layers.decide().stops is False
    layers.user.write_text(rule("hold", "b"))
    layers.project.write_text(rule("hold", "c", extra='decider = "reviewer"'))
    verdict = layers.decide()
    assert verdict.action == "hold"
    assert verdict.rule == "b"
    assert verdict.decider == "person"
    assert verdict.layer == "user"
    assert [match.rule for match in verdict.matches] == ["a", "b", "c"]
    layers.project.write_text(rule("block", "c"))
    assert layers.decide().action == "block"
    assert layers.decide().layer == "project"


def test_an_allow_lifts_only_the_built_in_rules_that_it_names(layers):
    layers.user.write_text(
        rule("allow", selector='commands = ["git clean"]', extra='lifts = ["git-discard"]')
    )
    assert layers.decide("git clean -fd").action == "allow"
    assert layers.decide("git clean -fd").rule == "mine"
    assert layers.decide("git reset --hard").rule == "git-discard"
    assert layers.decide("git clean -fd; git push -f").rule == "git-force-push"
    layers.system.write_text(rule("block", "git-discard", 'commands = ["git clean"]'))
    assert layers.decide("git clean -fd").action == "block"
    assert layers.decide("git clean -fd").layer == "system"


def test_an_allow_for_one_command_does_not_cover_another_on_the_same_line(layers):
    layers.user.write_text(
        rule("allow", selector='commands = ["git clean"]', extra='lifts = ["git-discard"]')
    )
    assert layers.decide("git clean -fd && git reset --hard").subject == "git reset --hard"
    layers.user.write_text(rule("allow", selector='reads = [".env.test"]', extra='lifts = ["secret-files"]'))
    assert layers.decide("cat .env.test").action == "allow"
    assert layers.decide("cat .env.test .env").subject.endswith("/.env")


def test_a_repository_can_only_tighten(layers):
    layers.project.write_text(
        rule("allow", "open", 'commands = ["git"]', 'lifts = ["git-discard"]') + rule("block")
    )
    verdict = layers.decide("git reset --hard")
    assert verdict.action == "block"
    assert "A repository cannot allow" in verdict.problems[0]
    assert layers.decide().rule == "mine"


@pytest.mark.parametrize("damage", [lambda p: p.write_text("[[rule"), lambda p: (p.unlink(), os.mkfifo(p))])
def test_the_last_good_policy_stays_in_force_loudly_across_restarts(layers, damage):
    layers.user.write_text(rule("block"))
    assert layers.decide().problems == []
    damage(layers.user)
    for _ in range(2):
        verdict = layers.decide()
        assert verdict.rule == "mine"
        assert str(layers.user) in verdict.problems[0]
        assert "last good rules stay" in verdict.problems[0]
        layers.restart()
    layers.user.unlink()
    assert layers.decide().action == "allow"
    assert layers.decide().problems == []


def test_a_file_that_was_never_good_leaves_the_built_in_rules(layers):
    layers.user.write_bytes(b"\xff\xfe[")
    verdict = layers.decide("git reset --hard")
    assert verdict.rule == "git-discard"
    assert "not UTF-8" in verdict.problems[0]


def test_trouble_with_the_compiled_copies_changes_no_verdict(layers):
    layers.user.write_text(rule("block"))
    layers.decide()
    folder = Path(Home.find().compiled_policies)
    for copy in folder.iterdir():
        copy.write_bytes(copy.read_bytes()[:-9])
    layers.restart()
    assert layers.decide().rule == "mine"
    folder.rename(folder.with_name("gone"))
    folder.write_text("not a folder")
    layers.restart()
    assert layers.decide().rule == "mine"
    assert layers.decide("git clean -f").rule == "git-discard"


@needs_cel
@pytest.mark.parametrize("action", ["warn", "allow"])
def test_a_rule_that_errors_refuses(layers, action):
    layers.user.write_text(rule(action, selector="""when = 'entry.commands[3].program == "a"'"""))
    verdict = layers.decide("ls")
    assert verdict.action == "block"
    assert verdict.rule == "mine"
    assert f"{layers.user}:1" in verdict.reason


@needs_cel
@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("""when = 'entry.comand == "a"'""", "Did you mean 'command'?"),
        ("""when = 'entry.commands.exists(c, c.progam == "a")'""", "Did you mean 'program'?"),
        ("""when = 'entry.commands[0].arg == []'""", "Did you mean 'args'?"),
        ("""when = 'entry.commands.exists(c, c.args == "a")'""", "no matching overload"),
        ("""when = 'tool == "a"'""", "Did you mean 'entry.tool'?"),
        ("when = 'entry.command'", "true or false"),
        ("when = 'has(entry.url)'", "always there"),
        ("""when = 'entry.command.matches("(")'""", "invalid regular expression"),
        ("""when = '"git-discrad" in entry.effects'""", "Did you mean 'git-discard'?"),
        ("wen = 'true'", "Did you mean 'when'?"),
        ("commands = [1]", "a list of texts"),
        ("when = true true", "not valid TOML"),
    ],
)
def test_a_rules_error_gives_file_line_and_the_nearest_name(layers, line, said):
    layers.user.write_text(rule("warn", "first") + rule("block", selector=line))
    (problem,) = layers.decide().problems
    assert problem.startswith(f"{layers.user}:8: ")
    assert said in problem


def test_a_file_saved_on_windows_means_the_same(layers):
    text = rule("Hold", extra='Decider = "TEAM"\nsafe-way = "Ask."')
    layers.user.write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))
    verdict = layers.decide()
    assert verdict.action == "hold"
    assert verdict.decider == "team"
    assert verdict.safe_way == "Ask."
    assert verdict.problems == []


def test_the_guards_own_folder_is_protected_but_not_a_work_tree_in_it(layers, home):
    assert layers.decide(f"rm {home}/outrider/policies/x").rule == "guard-files"
    assert layers.decide(f"cat {Home.find().key}").rule == "guard-files"
    layers.workspace = home / "outrider" / "sessions" / "tree"
    assert layers.decide("echo x > a.py").action == "allow"
    assert layers.decide("echo x > ../../policy.toml").rule == "guard-files"


def test_a_work_tree_in_the_default_state_folder_is_the_agents(home, monkeypatch):
    monkeypatch.delenv("OUTRIDER_HOME")
    found = Home.find()
    tree = f"{found.sessions}/one/tree"
    assert Policy(found, tree).decide(from_call("Write", {"path": "a.py"}, tree)).action == "allow"
    assert Policy(found, tree).decide(from_call("Write", {"path": found.store}, tree)).rule == "guard-files"


@needs_cel
def test_a_bare_process_decides_from_the_compiled_policy_without_heavy_imports(layers):
    layers.user.write_text(rule("block", selector=KUBECTL))
    layers.decide()
    code = f"""
import sys
sys.path += {[str(Path(outrider.__path__[0]).parent), sysconfig.get_path("platlib")]!r}
from outrider.guard.cursor.payloads import from_hook
from outrider.guard.policy import policy_for
from outrider.host.paths import Home
entry = from_hook(b'{{"command": "kubectl prod"}}', "beforeShellExecution")
verdict = policy_for(Home.find(), entry).decide(entry)
print(verdict.rule, *{{"tomllib", "typing", "msgspec", "asyncio"}} & set(sys.modules))
"""
    assert subprocess.check_output([sys.executable, "-I", "-S", "-c", code], text=True) == "mine\n"


@contextmanager
def without_cel():
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(sys.modules, "cel_expr_python", None)
        patch.delitem(sys.modules, "outrider.guard.policy.cel", raising=False)
        patch.delattr("outrider.guard.policy.cel", raising=False)
        yield


@needs_cel
@pytest.mark.parametrize("compiled_with_cel", [False, True])
def test_without_cel_only_the_calls_that_need_it_are_refused(layers, compiled_with_cel):
    layers.user.write_text(
        rule("warn", "mine", KUBECTL, 'commands = ["kubectl"]')
        + rule("block", "plain", 'commands = ["make"]')
    )
    if compiled_with_cel:
        layers.decide()
    with without_cel():
        layers.restart()
        refused = layers.decide("kubectl get pods")
        assert refused.action == "block"
        assert refused.rule == "mine"
        assert "cel-expr-python" in refused.reason
        assert "Python 3.14" in refused.safe_way
        assert layers.decide("make").rule == "plain"
        assert layers.decide("ls").action == "allow"
        assert "cel-expr-python" in layers.decide("ls").problems[0]
    layers.restart()
    assert layers.decide().action == "warn"
    assert layers.decide().problems == []
    assert layers.decide("kubectl get pods").action == "allow"


@needs_cel
def test_a_condition_that_was_never_checked_does_not_cost_the_file_its_rules(layers):
    faulty = rule("warn", selector="when = 'entry.comand == 1'", extra='commands = ["kubectl"]')
    layers.user.write_text(faulty + rule("block", "plain", 'commands = ["make"]'))
    with without_cel():
        layers.restart()
    layers.restart()
    assert layers.decide().action == "block"
    assert layers.decide("make").rule == "plain"
    assert "Did you mean 'command'?" in layers.decide().problems[0]


def test_a_key_of_endless_parts_is_refused_at_once():
    with pytest.raises(PolicyError, match="dotted parts"):
        compile_file("policy.toml", b"a" + b".a" * 400_000 + b" = 1")
