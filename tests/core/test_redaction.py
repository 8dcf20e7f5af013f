import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from outrider.core import secret_forms
from outrider.core.redaction import REDACTED, Redactor, secrets_in

# Put together here, so that no scanner takes this file for a leak.
BODY = "aB3dE6gH9jK2mN5pQ8sT1vW4yZ7cF0hJ3kL6"
LINE = (BODY + "+/" + BODY)[:64]
BEGIN, END = (f"-----{word} RSA PRIVATE KEY-----" for word in ("BEGIN", "END"))
KNOWN = ["hunter2-hunter2", "hunter2-hunter2-longer", 'pä"ss\\w/ord\n😀9']
PREFIXES = "crsr_ ghp_ gho_ ghu_ ghs_ ghr_ github_pat_ glpat- sk- sk-ant-api03- sk-proj- sk_live_ rk_test_"
PREFIXES += " AIza xoxb-12- xoxp-12- lin_api_ npm_ pypi-AgE hf_"
SECRETS = [
    *KNOWN,
    *(prefix + BODY for prefix in PREFIXES.split()),
    "key_" + "0123abcd" * 8,
    "AKIA" + "IOSFODNN7EXAMPLE",
    f"eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiIxIn0.{BODY}",
    f"{BEGIN}\n{LINE}\n{LINE}\nAb==\n{END}",
    f"{BEGIN}\r\nProc-Type: 4,ENCRYPTED\r\nDEK-Info: AES-128-CBC,00FF\r\n\r\n{LINE}\r\n{END}",
    f"{BEGIN}\\n{LINE}\\n{LINE}\\n{END}",
    f"{BEGIN}\n-{LINE}\n-{LINE}\n-Ab==\n-{END}",
    f'{BEGIN}\\n" +\n    "{LINE}\\n" +\n    "Ab==\\n" +\n    "{END}',
    f"{BEGIN}\n{LINE}\n{LINE[:9]}",
]
LABELLED = [
    ("Authorization: Bearer {}", BODY),
    ("curl -H 'authorization: basic {}' x", "dXNlcjpwYXNz"),
    ('{{"AUTHORIZATION": "Bearer {}"}}', "abc/def.123"),
    ("aws_secret_access_key = {}\n", LINE[:40]),
    ("AWS_SECRET_ACCESS_KEY={}", LINE[:40]),
    ("postgres://app:{}@db:5432/x", "p@ss:w%2Frd"),
    ("redis://:{}@cache", "sésame"),
]
ORDINARY = [
    "task-0123456789abcdef0123456789 risk-Assessment-For-2026-Q1-Final disk-usage",
    "sk-learn-is-a-library-for-machine-learning",
    "1f357857-a9b2-4bb8-a712-536d56a9e055 e3b0c44298fc1c149afbf4c8996fb92427ae41e4",
    "cache_key_e3b0c44298fc1c149afbf4c8996fb924 npm_config_registry hf_hub_download",
    'headers = {"Authorization": f"Bearer {token}"}  # Authorization: Bearer $TOKEN',
    "https://example.com:8080/a@b ssh://git@github.com/a/b http://localhost:3000?to=a@b.c",
    "postgres://%s:%s@%s postgres://app:${PASSWORD}@db https://u:$PASS@h https://u:<password>@h",
    f'if pem.startswith("{BEGIN}"):\n    return load(pem)',
    f"-----BEGIN PUBLIC KEY-----\n{LINE}\n-----END PUBLIC KEY-----",
    "aws_secret_access_key = settings.secret",
]
redactor = Redactor(KNOWN)


def streamed(deltas):
    released = tail = ""
    for delta in deltas:
        safe, tail = redactor.split(tail + delta, released[-1:])
        released += safe
    return released + redactor.text(tail, released[-1:])


def encodings(obj):
    plain = json.dumps(obj)
    return [plain, json.dumps(obj, ensure_ascii=False, indent=1), plain.replace("/", "\\/")]


@pytest.mark.parametrize(
    ("template", "secret"),
    [
        *LABELLED,
        *((template, secret) for secret in SECRETS for template in ("{}", "é{}, b", "a\n{}", "\x1b[1m{}")),
    ],
)
def test_a_secret_is_hidden_whole_streamed_and_in_json(template, secret):
    text, expected = template.format(secret), template.format(REDACTED)
    assert redactor.text(text) == streamed(text) == redactor.text(expected) == expected
    for encoded in encodings(text):
        assert redactor.suspect(encoded.encode())


@pytest.mark.parametrize("secret", SECRETS)
def test_a_raw_json_line_stays_json(secret):
    line = json.dumps({"text": f"one\n{secret}", "next": 1})
    assert json.loads(redactor.text(line)) == {"text": f"one\n{REDACTED}", "next": 1}


@pytest.mark.parametrize("text", ORDINARY)
def test_ordinary_text_is_unchanged(text):
    assert redactor.text(text) == streamed(text) == text


def test_a_token_used_as_the_user_of_a_url_is_hidden_too():
    assert redactor.text(f"https://ghp_{BODY}:x-oauth-basic@h/") == f"https://{REDACTED}:{REDACTED}@h/"


def test_prose_after_a_key_that_was_cut_off_is_kept():
    assert redactor.text(f"{BEGIN}\n{LINE}\nThat is all.") == f"{REDACTED}\nThat is all."


def test_captures_are_unchanged_and_not_suspect(captures):
    files = [path for folder in ("cloud", "cli/stream") for path in (captures / folder).rglob("*.*")]
    files = [path for path in files if path.suffix != ".yaml"]  # The vendor's examples hold a mock token.
    assert files
    for path in files:
        text = path.read_text()
        assert streamed([text]) == redactor.text(text) == text, path
        assert not Redactor().suspect(text.encode()), path


def test_value_keeps_the_shape_and_every_entry():
    obj = {SECRETS[3]: [1, None, (KNOWN[0],)], SECRETS[4]: {"Authorization": "Bearer abcd1234"}, 5: 1.5}
    assert redactor.value(obj) == {
        REDACTED: [1, None, (REDACTED,)],
        f"{REDACTED} 1": {"Authorization": f"Bearer {REDACTED}"},
        5: 1.5,
    }
    for encoded in encodings(obj[SECRETS[4]]):
        assert redactor.suspect(encoded.encode())


def test_needless_json_escapes_hide_nothing():
    assert redactor.suspect(f'"\\u0067hp\\u005f{BODY}"'.encode())


whole_pieces = st.sampled_from([*SECRETS, *ORDINARY, *(t.format(s) for t, s in LABELLED)])
pieces = st.one_of(
    whole_pieces,
    st.builds(lambda text, end: text[:end], whole_pieces, st.integers(0, 120)),
    st.text(' \n\t\b\\"-_.:/@anm0Aé', max_size=3),
)
texts = st.lists(pieces, max_size=6).map("".join)


@settings(max_examples=400)
@given(texts, st.integers(1, 40))
def test_any_cutting_gives_the_same_text(text, size):
    deltas = [text[start : start + size] for start in range(0, len(text), size)]
    assert streamed(text) == streamed(deltas) == streamed([text]) == redactor.text(text)


@settings(max_examples=400)
@given(texts)
def test_suspect_misses_nothing(text):
    if streamed([text + " " * 300]).rstrip(" ") != text.rstrip(" "):
        for encoded in encodings({"text": text}):
            assert redactor.suspect(encoded.encode())


@settings(max_examples=400)
@given(texts)
def test_the_glance_of_a_new_process_misses_nothing_that_the_hint_finds(text):
    for encoded in map(str.encode, (text, *encodings({"text": text}))):
        assert secret_forms.has_cue(encoded) or not secret_forms.hint_pattern().search(encoded)


@pytest.mark.parametrize(
    ("delta", "tail"),
    [("I will look", ""), (" the task", ""), ("Done. ", ""), (" a", "a"), ("use ghp_aB", "ghp_aB")],
)
def test_only_a_possible_beginning_is_held(delta, tail):
    assert redactor.split(delta) == (delta.removesuffix(tail), tail)


@pytest.mark.parametrize(
    ("start", "unit"),
    [
        *(("", unit) for unit in ("sk-", "eyJ-", "://a:", "-", BEGIN, KNOWN[0], "Authorization: ")),
        *((start, "A") for start in ("ghp_", "://", "://a:", "eyJ", "Authorization: Bearer ", BEGIN)),
    ],
)
def test_hostile_text_holds_a_bounded_tail(start, unit):
    text = start + unit * (300_000 // len(unit))
    safe, tail = redactor.split(text)
    assert len(tail) < 50_000
    assert safe + redactor.text(tail, safe[-1:]) == redactor.text(text)


@pytest.mark.parametrize(
    ("name", "value", "expected"),
    [
        ("CURSOR_API_KEY", "test-key\n", ["test-key"]),
        ("CURSOR_AUTH_TOKEN", "short", []),
        ("GITHUB_TOKEN", BODY, [BODY]),
        ("PGPASSWORD", "s3cret-enough", ["s3cret-enough"]),
        ("db_password", "correct horse battery staple", ["correct horse battery staple"]),
        ("TOKENIZERS_PARALLELISM", "Mixed123abc", []),
        ("SECRET_STATE", "completed", []),
        ("SECRET_STATE", "tool_call", []),
        ("MAX_TOKENS", "10000000", []),
        ("GOOGLE_APPLICATION_CREDENTIALS", "/home/me/key-1.json", []),
        ("TOKEN_FILE", "secrets/token1.txt", []),
        ("HTTPS_PROXY", "http://me:p%40ssw0rd1@proxy:3128", ["p%40ssw0rd1", "p@ssw0rd1"]),
        ("https_proxy", "me:passw0rd1@proxy:3128", ["passw0rd1"]),
        ("DATABASE_URL", "postgres://postgres:postgres@db/app", []),
        ("EDITOR", BODY, []),
    ],
)
def test_secrets_in(name, value, expected):
    assert secrets_in({name: value}) == expected
