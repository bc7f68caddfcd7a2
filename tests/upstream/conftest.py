from tests.protocols.chat.conftest import clock, engine, model, running, sidecar

__all__ = ["clock", "engine", "model", "running", "sidecar"]
