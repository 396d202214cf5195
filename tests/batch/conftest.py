import pytest

from tests.support.steps import Script


@pytest.fixture
def script(launcher):
    return Script(launcher)
