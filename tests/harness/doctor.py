"""Reading what `hearth doctor` prints."""

import re


def findings(result, part=None):
    """Maps each subject, of all parts or of one, to its verdict and text."""
    text = re.search(rf"^{part}\n(?:  .*\n)*", result.stdout, re.MULTILINE)[0] if part else result.stdout
    rows = re.findall(r"^  (ok|hint|no) +(\S+(?: \S+)?)  +(.*)$", text, re.MULTILINE)
    return {subject: (verdict, text) for verdict, subject, text in rows}
