"""Finds the worker processes that a test has started."""

import psutil


def children():
    return set(psutil.Process().children())


def new_workers(others):
    """A child counts only once it runs the worker's program. Until then, it reports its parent's memory."""
    return [child for child in children() - others if "sidecar.retrieval.pages.worker" in child.cmdline()]
