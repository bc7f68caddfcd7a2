import pytest

from sidecar.services import Services


@pytest.fixture(params=[True, False], ids=["streamed", "whole"])
def stream(request):
    return request.param


@pytest.fixture
def traces(monkeypatch):
    ended, finish = [], Services.finish

    def keep(services, trace):
        ended.append(trace)
        finish(services, trace)

    monkeypatch.setattr(Services, "finish", keep)
    return ended
