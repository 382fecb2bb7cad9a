"""Reading what `hearth doctor` prints."""

import functools
import re

from .recording import hearth


@functools.cache
def machine_report():
    """One run of `hearth doctor` for all tests that change nothing, since it loads every program."""
    return hearth("doctor", env={"HEARTH_WITHOUT": None})


def findings(result, part=None):
    """Maps each subject, of all parts or of one, to its verdict and text."""
    text = re.search(rf"^{part}\n(?:  .*\n)*", result.stdout, re.MULTILINE)[0] if part else result.stdout
    rows = re.findall(r"^  (ok|hint|no) +(\S+(?: \S+)?)  +(.*)$", text, re.MULTILINE)
    return {subject: (verdict, text) for verdict, subject, text in rows}
