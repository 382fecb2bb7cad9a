"""More sleepers than fit in one reading of the kernel's task iterator."""
from harness import assert_near, record

THREADS = 600
SLEEPERS = f"""
import threading, time
def asleep(thread):
    with open(f"/proc/self/task/{{thread.native_id}}/stat") as stat:
        return stat.read().rsplit(")", 1)[1].split()[0] == "S"
threads = [threading.Thread(target=time.sleep, args=[600]) for _ in range({THREADS})]
for thread in threads:
    thread.start()
time.sleep(0.2)
while not all(map(asleep, threads)):
    time.sleep(0.1)
print("ready", flush=True)
time.sleep(600)
"""


def test_600_sleepers_are_all_charged_the_whole_recording_under_their_stacks(spawn):
    sleepers = spawn("/usr/bin/python3", "-c", SLEEPERS).wait_for("ready")
    recording = record("-e", "offcpu", "-d", "2s", "-p", sleepers.pid)
    pool = recording.stacks().under("start_thread")
    assert pool.whole() == pool
    assert recording.stacks("--measure", "count").under("start_thread").total() == THREADS
    assert_near(pool.total() / THREADS, recording.duration_us, rel=0.02)
