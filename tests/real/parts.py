"""Installs the real parts into .parts/, each once. Needs micromamba, npm, apt, Chromium and 20 GB of disk."""

import fcntl
import json
import os
import shutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

HERE = Path(__file__).parent
PROJECT = HERE.parent.parent
PARTS = (PROJECT / ".parts").resolve()  # Ollama refuses weights behind a symbolic link
WEIGHTS = "HuggingFaceTB/SmolLM2-1.7B-Instruct"
VLLM_GPU_PACKAGES = """
    fastsafetensors flashinfer-python humming-kernels instanttensor numba nvidia-cudnn-frontend nvidia-cutlass-dsl nvtx
    pynvvideocodec quack-kernels tilelang tokenspeed-mla torch torchaudio torchcodec torchvision triton"""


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


def apt_install(*packages):
    run("apt-get", "update")
    run("apt-get", "install", "-y", "--no-install-recommends", *packages)


def searx():
    if not shutil.which("searx-run"):
        apt_install("searx")
    return "searx-run"


def meilisearch():
    return conda_program("meilisearch", "meilisearch")


def mediawiki():
    source = Path("/usr/share/mediawiki")
    if not source.exists():
        apt_install("mediawiki", "php-cli", "php-sqlite3")
    return source


def venv_with(name, *pip_arguments):
    venv = PARTS / name
    if not venv.exists():
        run(sys.executable, "-m", "venv", venv)
    run(venv / "bin/pip", "install", "-q", *pip_arguments)
    return venv / "bin"


@contextmanager
def lock(name):
    """`make eval` shares these parts, and may run at the same time."""
    PARTS.mkdir(exist_ok=True)
    with (PARTS / f"{name}.lock").open("w") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield


def python_part(name, *packages, without=(), first=()):
    """An environment with these packages, less the dependencies in `without`. pip installs those in `first`."""
    venv = PARTS / name
    done, wanted = venv / "installed.txt", "\n".join([*first, *packages, *without])
    with lock(name):
        if not done.exists() or done.read_text() != wanted:
            uv = venv_with("uv", "uv==0.14.0") / "uv"
            if first:
                venv_with(name, *first)
            else:
                run(uv, "venv", "-q", "--allow-existing", "--python", sys.executable, venv)
            excludes = venv / "excludes.txt"
            excludes.write_text("\n".join(without))
            run(uv, "pip", "install", "-q", "--python", venv, "--excludes", excludes, *packages)
            done.write_text(wanted)
    return venv / "bin"


def download(repository, folder, *patterns):
    if not (folder / "downloaded").exists():
        hf = python_part("hub", "huggingface_hub") / "hf"
        command = [hf, "download", repository, *(f"--include={pattern}" for pattern in patterns)]
        run(*command, "--local-dir", folder, env=os.environ | {"HF_HUB_DISABLE_TELEMETRY": "1"})
        (folder / "downloaded").touch()
    return folder


def weights():
    return download(WEIGHTS, PARTS / "weights", "*.json", "*.safetensors")


def tokenizer():
    return download(WEIGHTS, PARTS / "tokenizer", "*.json")


def open_webui():
    """Without the packages that run models in its own process."""
    without = ["torch", "sentence-transformers", "accelerate"]
    return python_part("open-webui", "open-webui==0.12.4", without=without) / "open-webui"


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


def vllm():
    """The Python of an environment with vLLM's front end, less what only a GPU needs."""
    without = VLLM_GPU_PACKAGES.split()
    return python_part("vllm", "vllm==0.36.0", first=["torch==2.13.0"], without=without) / "python"


def vllm_model():
    """SmolLM2 without weights, with the tokens that vLLM's hermes and qwen3 parsers look for."""
    folder = PARTS / "vllm-model"
    shutil.copytree(tokenizer(), folder, dirs_exist_ok=True)
    vocabulary, config = (json.loads((folder / name).read_text()) for name in ("tokenizer.json", "config.json"))
    for token in "<think>", "</think>", "<tool_call>", "</tool_call>":
        added = {"id": config["vocab_size"], "content": token, "special": False}
        vocabulary["added_tokens"].append(vocabulary["added_tokens"][0] | added)
        config["vocab_size"] += 1
    (folder / "tokenizer.json").write_text(json.dumps(vocabulary))
    (folder / "config.json").write_text(json.dumps(config | {"max_position_embeddings": 40960}))
    return folder


def agents_sdk():
    return python_part("openai-agents", "openai-agents==0.30.*") / "python"


def vllm_router():
    return python_part("vllm-router", "vllm-router==0.1.17") / "vllm-router"


def litellm():
    return python_part("litellm", "litellm[proxy]==1.108.*") / "litellm"
