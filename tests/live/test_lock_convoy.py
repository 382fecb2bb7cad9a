"""The example of docs/locks.md leads where that page says."""

from harness import record, workloads


def test_lock_blames_the_refresher_where_wakeup_blames_the_workers():
    recording = record("-e", "lock,wakeup", "--", *workloads.java("capture/Convoy.java"), 3)
    queueing = ("Convoy.serveOrders", "Convoy$PriceCache.priceOf", "ObjectMonitor::enter")
    waits = recording.stacks("-e", "lock").under(*queueing, "[monitor of Convoy$PriceCache]", "--")
    assert waits.share("--", "refresher", "Convoy$PriceCache.refresh", "[holder slept]") > 0.5

    wakers = recording.stacks("-e", "wakeup").under(*queueing, "--")
    by_holder = wakers.share("--", "[thread refresher]", "Convoy$PriceCache.refresh")
    assert 0.02 < by_holder < wakers.share("--", "Convoy$PriceCache.priceOf")
