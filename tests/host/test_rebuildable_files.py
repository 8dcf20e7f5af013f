import pytest

from outrider.host.rebuildable_files import is_rebuildable


@pytest.mark.parametrize(
    ("made", "ignored", "expected"),
    [
        ("node_modules/a/index.js", "node_modules/", True),
        ("node_modules/a/index.js", "node_modules/a/", True),
        ("env/pyvenv.cfg env/bin/python", "env/bin/", True),
        ("env/production", "env/", False),
        ("src/a.pyc", "src/a.pyc", True),
        ("build/a.txt", "build/", True),
        ("build/release.env", "build/release.env", False),
        ("Cargo.toml target/a", "target/", True),
        ("target/customers.csv", "target/", False),
        ("Shop.csproj bin/Debug/a.dll", "bin/", True),
        ("bin/deploy.sh", "bin/", False),
        (".terraform/providers/aws", ".terraform/providers/", True),
        (".terraform/terraform.tfstate", ".terraform/", False),
        ("lib/util.py", "lib/", False),
        ("local.db", "local.db", False),
        (".env", ".env", False),
    ],
)
def test_only_what_a_tool_makes_is_rebuildable(tmp_path, made, ignored, expected):
    for name in made.split():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    assert is_rebuildable(str(tmp_path), ignored) is expected
