"""An environment in which one version of Outrider can be replaced by another, at the same path."""

import shutil
import sysconfig
import venv
from pathlib import Path

LAUNCH = "import sys; from outrider.frontends.cli.main import main; sys.exit(main())"


class Installation:
    """A real virtual environment. It borrows the tests' own dependencies, so it needs no package index."""

    def __init__(self, folder):
        venv.create(folder, symlinks=True)
        (site_packages,) = folder.glob("lib/*/site-packages")
        for dependency in Path(sysconfig.get_path("purelib")).iterdir():
            if "outrider" not in dependency.name:
                (site_packages / dependency.name).symlink_to(dependency)
        self.package = site_packages / "outrider"
        self.command = folder / "bin/outrider"
        self.command.write_text(f'#!/bin/sh\nexec "{folder}/bin/python" -P -c "{LAUNCH}" "$@"\n')
        self.command.chmod(0o755)

    def install(self, package):
        """As pip does, remove every file of the version before."""
        if self.package.exists():
            shutil.rmtree(self.package)
        shutil.copytree(package, self.package)
