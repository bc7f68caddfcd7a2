"""Follows deploy/Dockerfile without a Docker engine.

A folder is the image's root, and bubblewrap runs each step in it. This machine's system folders, with
conda-forge's build of the same Python, stand in for the base image.
"""

import json
import os
import shutil
from contextlib import contextmanager
from pathlib import Path

from dockerfile_parse import DockerfileParser

from tests.deploy.programs import DEPLOY, PROJECT, TOOLS, program, run
from tests.real.servers import free_port, running

BASE_IMAGE = ["/bin", "/etc", "/lib", "/lib64", "/usr", TOOLS.parent]
BASE_PATH = f"{TOOLS}:/usr/bin:/bin"


class Image:
    def __init__(self, root):
        self.root = root
        with (DEPLOY / "Dockerfile").open("rb") as file:
            dockerfile = DockerfileParser(fileobj=file, parent_env={"PATH": BASE_PATH})
            self.steps = [(step["instruction"], step["value"]) for step in dockerfile.structure]
            self.environment = dict(dockerfile.envs)
        self.last = dict(self.steps)
        self.user, self.group = self.last["USER"].split(":")

    def build(self):
        # The build hides /tmp and the home folder, so a checkout in either would get no mount point.
        (self.root / TOOLS.parent.relative_to("/")).mkdir(parents=True, exist_ok=True)
        folder = "/"
        for instruction, value in self.steps:
            if instruction == "WORKDIR":
                folder = value
            elif (instruction, value) == ("COPY", ". ."):
                copy_context(self.root / folder.lstrip("/"))
            elif instruction == "RUN":
                # pip needs this machine's settings. Only the one mapped user and group can own files.
                mounts = ["--bind", self.root, "/", "--tmpfs", "/tmp", "--ro-bind", Path.home(), Path.home()]
                command = self._sandbox(mounts, "0", folder)
                run(*command, "sh", "-c", value, env=os.environ | {"PATH": BASE_PATH})
        shutil.rmtree(self.root / "src")  # the last stage has no source

    def command(self, mounts, environment):
        """What starts a program as `docker run --read-only` would. `mounts` maps inner to outer paths."""
        volumes = [word for inner, outer in mounts.items() for word in ("--bind", outer, inner)]
        variables = [word for pair in (self.environment | environment).items() for word in ("--setenv", *pair)]
        command = self._sandbox(["--ro-bind", self.root, "/", *volumes], self.group, self.last["WORKDIR"])
        return [*command, "--clearenv", *variables]

    @contextmanager
    def serving(self, volume, config, environment):
        """Runs the image's own command, on free loopback ports. Gives the two ports."""
        port, admin_port = free_port(), free_port()
        listening = {"PORT": port, "ADMIN_PORT": admin_port, "HOST": "127.0.0.1", "ADMIN_HOST": "127.0.0.1"}
        environment = environment | {f"SIDECAR_{name}": str(value) for name, value in listening.items()}
        volume.mkdir(exist_ok=True)
        (self.root / "config").mkdir(exist_ok=True)
        if "SIDECAR_CONFIG" in environment:  # /etc is this machine's, so the folder is mounted elsewhere
            environment["SIDECAR_CONFIG"] = f"/config/{Path(environment['SIDECAR_CONFIG']).name}"
        command = self.command({self.last["VOLUME"]: volume, "/config": config}, environment)
        command += json.loads(self.last["ENTRYPOINT"]) + json.loads(self.last["CMD"])
        with running("image", command, f"http://127.0.0.1:{admin_port}/readyz"):
            yield port, admin_port

    def _sandbox(self, mounts, group, folder):
        base = [word for path in BASE_IMAGE for word in ("--ro-bind-try", path, path)]
        user = ["--unshare-user", "--uid", self.user, "--gid", group]
        system = ["--dev", "/dev", "--ro-bind", "/proc", "/proc", "--die-with-parent"]
        return [program("bwrap"), *user, *mounts, *base, *system, "--chdir", folder]


def copy_context(target):
    """.dockerignore shuts out everything but the lines that start with `!`."""
    target.mkdir()
    for line in (PROJECT / ".dockerignore").read_text().splitlines():
        if line.startswith("!"):
            run("cp", "-r", PROJECT / line[1:], target)
