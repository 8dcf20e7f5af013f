"""Lists the commands that print a credential. That is harmless in `$(...)` or a pipe, and a leak on the screen."""

from __future__ import annotations

from outrider.guard.shell.arguments.patterns import command_matches, compile_commands

TYPE_CHECKING = False
if TYPE_CHECKING:
    from outrider.guard.shell.invocation import Invocation

_PRINT_A_CREDENTIAL = compile_commands(
    [
        "!--help",
        "gh|glab|fly|flyctl|heroku auth token",
        "gh|glab auth status -t|--show-token",
        "heroku auth:token|config|config:get|pg:credentials:url",
        "railway variables|variable|vars !--set|-s|set|delete|rm",
        "netlify|ntl env:get",
        "netlify|ntl env:list --plain|--json",
        "vercel env pull /dev/stdout|-",
        "convex env list|get",
        "eas env:list|env:get --include-sensitive",
        "firebase functions:config:get|functions:secrets:access|apphosting:secrets:access",
        "supabase projects api-keys",
        "neon|neonctl connection-string|cs",
        "fly|flyctl ssh console -C=env|-C=printenv|--command=env|--command=printenv",
        "dokku config|config:show|config:get|config:export",
        "cf env|service-key",
        "pm2 env",
        "dotenvx get",
        "pulumi --show-secrets",
        "kamal secrets print",
        "stripe config --list",
        "rclone config show|dump",
        "az webapp|functionapp config appsettings|connection-string list",
        "az containerapp secret list|show --show-values",
        "aws lambda get-function|get-function-configuration --query=*Environment*",
        "docker|podman ... inspect -f=*.Env*|--format=*.Env*",
        "git credential|credential-* fill|get",
        "aws secretsmanager get-secret-value|batch-get-secret-value",
        "aws ssm get-parameter* --with-decryption",
        "aws configure export-credentials",
        "aws configure get *secret*|*token*",
        "aws sts get-session-token|get-federation-token|assume-role*",
        "aws ecr|ecr-public|codeartifact get-login-password|get-authorization-token",
        "aws iam create-access-key",
        "gcloud auth ... print-*-token",
        "gcloud secrets versions access",
        "az account get-access-token",
        "az keyvault secret show|download",
        "az storage account keys list",
        "kubectl|oc get secret|secrets|secret/* -o|--output !-o=name|-o=wide",
        "kubectl|oc config view --raw|--flatten",
        "kubectl|oc create token",
        "vault|bao read",
        "vault|bao kv get",
        "vault|bao print token",
        "op read",
        "op item|document get",
        "bw get|export|list",
        "pass|gopass|lpass show",
        "doppler|infisical secrets|export !set",
        "security find-generic-password|find-internet-password -w|-g",
        "security dump-keychain|export",
        "secret-tool lookup|search",
        "keyring get",
        "gpg|gpg2 --export-secret-keys|--export-secret-subkeys|--export-secret-key",
        "sops -d|--decrypt",
        "sops decrypt",
        "ansible-vault view",
        "npm|pnpm|yarn config get *_auth*|*authtoken*",
        "rails credentials:show",
        "getent shadow|gshadow",
        "docker-credential-desktop|docker-credential-osxkeychain|docker-credential-pass get",
    ]
)
_PRINT_THE_ENVIRONMENT = compile_commands(
    ["systemctl show-environment", "launchctl export", "tmux show-environment|showenv"]
)


def prints_credential(invocation: Invocation) -> bool:
    return invocation.program in _PRINT_A_CREDENTIAL and command_matches(
        _PRINT_A_CREDENTIAL[invocation.program], invocation.args
    )


def prints_environment(invocation: Invocation) -> bool:
    return invocation.program in _PRINT_THE_ENVIRONMENT and command_matches(
        _PRINT_THE_ENVIRONMENT[invocation.program], invocation.args
    )
