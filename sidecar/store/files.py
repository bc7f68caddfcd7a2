"""Files in the data folder, which several processes may try to make at once."""

import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from tempfile import NamedTemporaryFile


def create_once(path: Path, fill: Callable[[Path], object]) -> None:
    """The file appears whole and with mode 0600, or not at all. The first process to finish wins."""
    if path.exists():
        return
    new_folders = [folder for folder in path.parents if not folder.exists()]
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with NamedTemporaryFile(dir=path.parent) as draft:
        fill(Path(draft.name))
        os.fsync(draft)
        with suppress(FileExistsError):
            path.hardlink_to(draft.name)
    for entry in (path, *new_folders):
        _sync_folder(entry.parent)


def _sync_folder(folder: Path) -> None:
    """Without this, a power cut can lose the secret key's file and keep what was encrypted with it."""
    with suppress(OSError):  # Windows and some network disks cannot
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
