"""busy.py SECONDS: after a line of input, works in Python and its C modules for that much CPU time."""

import json
import sys
import time


def work(depth):
    if depth:
        return sum(map(work, [depth - 1]))
    return len(json.loads(json.dumps(sorted(str(number * number) for number in range(500)))))


print("ready", flush=True)
sys.stdin.readline()
end = time.process_time() + float(sys.argv[1])
while time.process_time() < end:
    work(4)
