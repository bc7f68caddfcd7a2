import pytest

pytest.register_assert_rewrite("tests.dialects.clients", "tests.dialects.wire")
