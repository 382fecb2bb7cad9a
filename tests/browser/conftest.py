import pytest

from harness import hearth, synthetic
from harness.browser import Page, chromium


@pytest.fixture(scope="session")
def driver():
    with chromium() as started:
        yield started


@pytest.fixture(scope="session")
def shop(tmp_path_factory):
    return synthetic.write_shop(tmp_path_factory.mktemp("shop") / "shop.pb.gz")


@pytest.fixture
def show(driver, tmp_path):
    """show(NAME, *ARGUMENTS) opens what `hearth ARGUMENTS -o NAME` writes. Any script error is a failure."""
    def write_and_open(name, *arguments, fragment=""):
        hearth(*arguments, "-o", tmp_path / name)
        return Page(driver, tmp_path / name, fragment)

    yield write_and_open
    assert driver.get_log("browser") == []
