"""Folded text as something to ask questions of."""

import collections
import re


def _matches(frame, pattern):
    return bool(pattern.search(frame)) if isinstance(pattern, re.Pattern) else frame == pattern


def _in_order(stack, patterns):
    frames = iter(stack)
    return all(any(_matches(frame, pattern) for frame in frames) for pattern in patterns)


class Stacks(collections.Counter):
    """Maps each stack, a tuple (process, outermost, ..., innermost), to its value. total() adds them up.

    A pattern is a frame's exact name, or a compiled regular expression that is searched for in it.
    """

    def __add__(self, other):
        return Stacks(super().__add__(other))

    def where(self, keep):
        return Stacks({stack: value for stack, value in self.items() if keep(stack)})

    def under(self, *patterns):
        """The stacks that have these frames in this order, with any others between them."""
        return self.where(lambda stack: _in_order(stack, patterns))

    def without(self, pattern):
        return self.where(lambda stack: not _in_order(stack, [pattern]))

    def calling(self, *patterns):
        """The stacks in which each of these frames directly calls the next."""
        return self.where(lambda stack: any(
            all(map(_matches, stack[start:], patterns)) for start in range(len(stack) - len(patterns) + 1)
        ))

    def ending(self, pattern):
        return self.where(lambda stack: _matches(stack[-1], pattern))

    def of(self, process):
        return self.where(lambda stack: _matches(stack[0], process))

    def whole(self):
        """The stacks that reach their thread's first frame."""
        return self.without(re.compile(r"^\[(incomplete|truncated|lost)\]$"))

    def share(self, *patterns):
        """The part of the total, from 0 to 1, that is under these frames."""
        assert self.total() > 0, "there are no stacks"
        return self.under(*patterns).total() / self.total()

    def frames(self):
        return {frame for stack in self for frame in stack[1:]}

    def processes(self):
        return {stack[0] for stack in self}

    def __repr__(self):
        lines = [f"{';'.join(stack)[-400:]} {value}" for stack, value in self.most_common(12)]
        return "\n".join([f"<{len(self)} stacks, total {self.total()}>", *lines])


def parse_folded(text):
    stacks = Stacks()
    # Not splitlines(): that also splits at characters that a name may hold.
    for line in filter(None, text.split("\n")):
        frames, value = line.rsplit(" ", 1)
        stacks[tuple(frames.split(";"))] += int(value)
    return stacks
