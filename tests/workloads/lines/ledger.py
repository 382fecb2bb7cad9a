"""Spends nine tenths of settle's time on one marked line and the rest on another, and then sleeps."""

import sys
import time


def settle(steps):
    total = sum(range(9 * steps))  # HOT
    total += sum(range(steps))  # WARM
    return total


def main():
    step, end = 0, time.process_time() + int(sys.argv[1]) / 1000
    while time.process_time() < end:
        settle(2000 + (step := step + 37) % 2001)
    time.sleep(0.05)  # ASLEEP


main()
