"""Models of the programs that run commands on another host or in a container."""

from __future__ import annotations

from outrider.guard.shell import taint
from outrider.guard.shell.arguments.getopt import Getopt, after
from outrider.guard.shell.programs.processes import list_or_end_containers

TYPE_CHECKING = False
if TYPE_CHECKING:
    from outrider.guard.shell.interpreter import Shell
    from outrider.guard.shell.invocation import Invocation

_SSH_VALUED = "-b -c -D -E -e -F -I -i -J -L -l -m -O -o -p -R -S -W -w"
_CONTAINER_VALUED = (
    "-e -u -w -v -p -c -n -f -m -h -l --env --env-file --user --workdir --volume --publish --name --network "
    "--mount --platform --entrypoint --container --namespace --file --project-name --context --profile"
)


def _remote_shell(invocation: Invocation, kind: str) -> Shell:
    """Make a shell on a "host" or in a "container". Its folder is not known, so a scratch one stands for it."""
    shell = invocation.shell.fork()
    shell.remote = kind
    shell.cwd = "/tmp/remote"
    return shell


def ssh(invocation: Invocation) -> str:
    # Options may come after the host too.
    after_host = Getopt(invocation.args, _SSH_VALUED, leading=True).operands[1:]
    code = " ".join(Getopt(after_host, _SSH_VALUED, leading=True).operands)
    if taint.ENVIRONMENT in invocation.stdin:
        invocation.note_effect("send-secret")
    if code == taint.UNSET:
        return taint.OUTPUT
    return invocation.follow_script(code or invocation.stdin, _remote_shell(invocation, "host"))


def container_tool(invocation: Invocation) -> str | None:
    """Follow docker, kubectl or their like."""
    verb, *args = Getopt(invocation.args, _CONTAINER_VALUED, leading=True).operands or [""]
    while verb in ("compose", "container"):
        verb, *args = Getopt(args, _CONTAINER_VALUED, leading=True).operands or [""]
    if verb in ("exec", "run"):
        output = _follow_in_container(invocation, args)
        # A new container has none of this machine's variables.
        return output.replace(taint.ENVIRONMENT, taint.OUTPUT) if verb == "run" else output
    if verb == "cp":
        sources = Getopt(args).operands[:1]
        invocation.read([source.rpartition(":")[2] for source in sources])
    if verb == "config" and "compose" in " ".join((invocation.program, *invocation.args)):
        from outrider.guard.shell.programs import compose

        return invocation.secret_output() if compose.prints_secret(invocation) else None
    if invocation.program in ("docker", "podman", "nerdctl") and "compose" not in invocation.args:
        return list_or_end_containers(invocation, verb, args)
    return None


def _follow_in_container(invocation: Invocation, args: list[str]) -> str:
    options = Getopt(args, _CONTAINER_VALUED, leading=True)
    command = after(args, "--") if "--" in args else options.operands[1:]
    shell = _remote_shell(invocation, "container")
    for volume in options.values("-v --volume"):
        local_folder, _, rest = volume.partition(":")
        mount_point = rest.partition(":")[0]
        is_local_mount = mount_point and local_folder.startswith(("/", ".", "~"))
        # A command that names a mounted folder works on this machine's files.
        if is_local_mount and any(mount_point in word for word in command):
            shell = invocation.shell.fork()
            command = invocation.fill_in(command, mount_point, invocation.files.normal_path(local_folder))
    return shell.follow_program(command, invocation.stdin)
