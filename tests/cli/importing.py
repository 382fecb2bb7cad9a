"""What the tests of the importers share."""

import json

from harness import ROOT, hearth

FIXTURES = ROOT / "tests" / "fixtures"


def fold(*arguments, **options):
    """Maps each line of `hearth report`'s folded text to its value."""
    lines = hearth("report", "--format", "folded", *arguments, **options).stdout.split("\n")
    return {stack: float(value) for stack, value in (line.rsplit(" ", 1) for line in lines if line)}


def total(*arguments):
    return sum(fold(*arguments).values())


def methods(*arguments):
    rows = json.loads(hearth("report", "--format", "methods", "--json", *arguments).stdout)
    return {row["name"]: row for row in rows}


def refusal(*arguments):
    """The error of a report that must fail and print nothing."""
    result = hearth("report", *arguments, status=1)
    assert result.stdout == ""
    return result.stderr


def saved(directory, content, name="input"):
    path = directory / name
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path
