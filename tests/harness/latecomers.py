"""Records the whole machine while a runtime starts that hearth has not met. Only for guests."""

from .java import wait_for_cpu
from .processes import Process, wait_until
from .recording import Recorder
from .truth import RATE_HZ


def record_late_start(command, walker, **options):
    """The command says "ready" and then works on. Emulated, reading its files can take many seconds.

    A walker is loaded only once the runtime's file has been read. There is no waiting for hearth to be idle,
    since the whole machine's samples can keep it busy for ever."""
    with Recorder("-a", "-F", RATE_HZ, env={"HEARTH_DEBUG": "verifier"}) as recording, \
            Process(*command, **options) as process:
        process.wait_for("ready")
        wait_until(lambda: f"prog 'walk_{walker}_perf'" in recording.stderr, "its walker", timeout=60)
        wait_for_cpu(process.pid, 3)
    return recording.stacks()
