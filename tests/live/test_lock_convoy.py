"""The investigation of docs/lock-convoy.md leads where that page says."""

from harness import record, workloads


def test_wall_shows_the_queue_and_wakeup_the_holder():
    recording = record("-e", "wall,wakeup", "--", *workloads.java("capture/Convoy.java"), 3)
    queueing = ("Convoy.serveOrders", "Convoy$PriceCache.priceOf", "ObjectMonitor::enter")
    assert recording.stacks("-e", "wall", "--include", "serveOrders").share(*queueing) > 0.5

    # The last convoy is ended by the JVM's exit, however long that takes.
    waits = recording.stacks("-e", "wakeup").under(*queueing, "--").without("zap_other_threads")
    by_holder = waits.share("--", "Convoy$PriceCache.refresh")
    by_workers = waits.share("--", "Convoy$PriceCache.priceOf")
    assert 0.05 < by_holder < by_workers
    assert by_holder + by_workers + waits.share("--", "[interrupt]") > 0.95

    holding = recording.stacks("-e", "wall").under("Convoy$PriceCache.refresh")
    assert holding.share("Convoy.waitForNetwork") > 0.8
