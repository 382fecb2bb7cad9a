"""One slow request among ten thousand to a real Tomcat, found as a reader of the page would find it."""

import json
import os

import pytest

from harness import Recorder, wait_until
from harness.tomcat import Tomcat

pytestmark = [pytest.mark.full, pytest.mark.skipif(os.geteuid() != 0, reason="recording needs root")]
REQUESTS = 10_000
# HotSpot sleeps for 1, 8 and 64 ms and then for the rest, and the first two may merge on a busy machine.
LONGEST_SLEEP_US = 64_000


@pytest.fixture(scope="module")
def stall():
    """The recording, and what the slow request measured of itself."""
    with Tomcat(servlet="LedgerServlet") as tomcat:
        with Recorder("-p", tomcat.pid, "-e", "wall,wakeup,pause") as recording:
            tomcat.get(f"?stall={REQUESTS // 2}")
            served = 0
            while served < REQUESTS:
                served += tomcat.load(1).requests
            truth = wait_until(lambda: json.loads(tomcat.get("?truth")), "the slow request to end")
        return recording, truth


def test_the_stall_is_among_the_longest_waits_and_its_waker_shows_the_cause(show, stall):
    recording, truth = stall
    page = show("tomcat.html", "report", recording.path)
    page.click("Timeline")
    # A busy machine has longer waits for a CPU, and others wait behind those, so it need not be the first.
    row = page.texts(".longest .place").index("LedgerServlet$Ledger.post")
    page.find(f"[data-id=wait-{row}]").click()

    assert page.text(".names .chosen") == truth["thread"]
    assert page.text(".slice h2").startswith("Blocked for")
    # The request's own figure also has its waits for a CPU, before the first sleep and after the last.
    length_us = page.run("return viewer.scene.stage.slice.lengthUs")
    assert LONGEST_SLEEP_US < length_us <= truth["stall_us"] + 2
    assert any(frame.startswith("ObjectMonitor::") for frame in page.texts(".slice li"))
    assert page.text(".waker h2") == "Woken by auditor"
    assert page.text(".waker .own") == "LedgerServlet$Ledger.audit"

    page.press("f")
    assert page.share("LedgerServlet$Ledger.post") * length_us > LONGEST_SLEEP_US
    page.click("Close")
    page.find(f"[data-id=wait-{row}]").click()
    page.click("blocked in LedgerServlet$Ledger.audit")
    assert page.text(".names .chosen") == "auditor"
    assert any(frame.startswith("java.lang.Thread.sleep") for frame in page.texts(".slice li"))
