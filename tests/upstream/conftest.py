from tests.protocols.chat.conftest import engine, model, running, sidecar

__all__ = ["engine", "model", "running", "sidecar"]
