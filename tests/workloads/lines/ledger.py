"""As ledger.c."""

import sys
import time


def settle(steps):
    total = sum(range(9 * steps))  # HOT
    total += sum(range(steps))  # WARM
    return total


def main():
    step, last, milliseconds = 0, 0, int(sys.argv[1])
    while milliseconds > 0:
        settle(2000 + (step := step + 37) % 2001)
        now = time.process_time_ns() // 1_000_000
        milliseconds -= now != last
        last = now
    for _ in range(5):
        time.sleep(0.01)  # ASLEEP


main()
