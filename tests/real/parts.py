"""Installs the real parts into .parts/, each once. Needs micromamba, npm, apt and 13 GB of disk."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).parent
PROJECT = HERE.parent.parent
PARTS = PROJECT / ".parts"
WEIGHTS = "HuggingFaceTB/SmolLM2-1.7B-Instruct"


def run(*command, **options):
    subprocess.run(command, check=True, **options)


def conda_program(name, package):
    prefix = PARTS / name
    program = prefix / "bin" / name
    if not program.exists():
        run("micromamba", "create", "-q", "-y", "-p", prefix, "-c", "conda-forge", package)
    return program


def ollama():
    return conda_program("ollama", "ollama=0.24.0=cpu*")


def llama_server():
    return conda_program("llama-server", "llama.cpp=9222=cpu*")


def searx():
    if not shutil.which("searx-run"):
        run("apt-get", "update")
        run("apt-get", "install", "-y", "--no-install-recommends", "searx")
    return "searx-run"


def venv_with(name, *pip_arguments):
    venv = PARTS / name
    if not venv.exists():
        run(sys.executable, "-m", "venv", venv)
    run(venv / "bin/pip", "install", "-q", *pip_arguments)
    return venv / "bin"


def weights():
    folder = PARTS / "weights"
    hf = venv_with("hub", "huggingface_hub") / "hf"
    command = [hf, "download", WEIGHTS, "--include", "*.json", "--include", "*.safetensors"]
    run(*command, "--local-dir", folder, env=os.environ | {"HF_HUB_DISABLE_TELEMETRY": "1"})
    return folder


def node_project():
    """The scripts in node/, beside the packages that they import."""
    folder = PARTS / "node"
    shutil.copytree(HERE / "node", folder, dirs_exist_ok=True)
    run("npm", "install", "--silent", "--no-audit", "--no-fund", "--no-package-lock", cwd=folder)
    return folder


def sidecar():
    """The command as a user gets it: from a wheel of today's source, in an environment of its own."""
    wheels = PARTS / "wheels"
    shutil.rmtree(wheels, ignore_errors=True)
    run(sys.executable, "-m", "pip", "wheel", "-q", "--no-deps", "-w", wheels, PROJECT)
    (wheel,) = wheels.iterdir()
    venv_with("sidecar", wheel)
    # pip keeps an installed package whose version has not changed.
    return venv_with("sidecar", "--force-reinstall", "--no-deps", wheel) / "sidecar"
