"""What the agent's tests share."""

import pytest

from harness.agents import Worker


@pytest.fixture
def worker(cleanup):
    return cleanup.enter_context(Worker())


@pytest.fixture
def store(tmp_path):
    return tmp_path / "store"
