"""Whatever stops the sidecar must wait longer than the sidecar waits for its answers."""

import re

import pytest

from sidecar.cli import main
from tests.deploy.programs import DEPLOY

PRE_STOP_S = 5


@pytest.mark.parametrize(
    ("file", "setting"),
    [
        ("compose/compose.yaml", "stop_grace_period: "),
        ("kubernetes/components/container/pod.yaml", "terminationGracePeriodSeconds: "),
        ("search-sidecar.service", "TimeoutStopSec="),
    ],
)
def test_the_sidecar_is_not_killed_while_it_drains(file, setting):
    (grace_period,) = (flag.default for flag in main.commands["serve"].params if flag.name == "grace_period")
    (patience,) = re.findall(rf"{setting}(\d+)", (DEPLOY / file).read_text())
    assert int(patience) > PRE_STOP_S + grace_period
