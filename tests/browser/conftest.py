import contextlib
import functools
import time

import pytest

from harness import drivers, hearth, stores, synthetic
from harness.agent_page import AgentPage
from harness.agents import Serve
from harness.browser import Page

pytest.register_assert_rewrite("agreement", "figures")


def pytest_generate_tests(metafunc):
    if "driver" in metafunc.fixturenames:
        option = metafunc.config.getoption
        names = option("--browser") or (drivers.BROWSERS if option("--full") else ["chromium"])
        # By the module, so that both browsers share a module's recordings and servers.
        metafunc.parametrize("browser_name", names, scope="module")


@pytest.fixture(scope="module", autouse=True)
def one_time_zone():
    """For the tests, hearth and the browsers. In some zones, midnight falls within the stores' history."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TZ", "UTC")
        time.tzset()
        yield
    time.tzset()


@pytest.fixture(scope="session")
def browsers():
    """browsers(NAME) is the one driver of that browser, which starts when it is first asked for."""
    with contextlib.ExitStack() as stack:
        yield functools.cache(lambda name: stack.enter_context(drivers.BROWSERS[name]()))


@pytest.fixture(scope="module")
def driver(browsers, browser_name):
    if browser_name == "firefox" and not drivers.has_firefox():
        pytest.skip("Firefox or geckodriver is not installed; run scripts/setup --full")
    yield browsers(browser_name)
    # A page that keeps asking its server would disturb the tests that follow.
    browsers(browser_name).get("about:blank")


@pytest.fixture(autouse=True)
def fresh_browser(request):
    """No test inherits another's window size, colour scheme or script errors."""
    if "driver" in request.fixturenames:
        request.getfixturevalue("driver").reset()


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


@pytest.fixture(scope="session")
def served(tmp_path_factory):
    """`hearth serve` over the store that stores.write_history makes, which is its `store`."""
    store = stores.write_history(tmp_path_factory.mktemp("history") / "store")
    with Serve("--store", store) as running:
        running.store = store
        yield running


@pytest.fixture
def browse(driver, served):
    """browse(FRAGMENT) opens the page of that. Any script error is a failure."""
    yield lambda fragment="": AgentPage(driver, f"{served.url}/#{fragment}")
    assert driver.get_log("browser") == []
