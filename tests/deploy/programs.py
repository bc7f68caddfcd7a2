"""The programs that these tests run. `.ci/install` installs them."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

from tests.real.parts import PARTS, PROJECT

DEPLOY = PROJECT / "deploy"
GRAFANA = PROJECT / "grafana"
TOOLS = PARTS / "deploy/bin"
SEARCH_PATH = os.pathsep.join(map(str, [Path(sys.executable).parent, TOOLS, os.environ["PATH"], "/usr/sbin"]))


def program(name):
    path = shutil.which(name, path=SEARCH_PATH)
    assert path, f"{name} is missing: run .ci/install"
    return path


def run(name, *arguments, **options):
    """The program's output. It must succeed."""
    done = subprocess.run([program(name), *arguments], capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout
