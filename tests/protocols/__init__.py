import pytest

pytest.register_assert_rewrite("tests.protocols.clients", "tests.protocols.wire")
